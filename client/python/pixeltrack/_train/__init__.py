"""pixeltrack-train, which trains the classifier of a preset."""
