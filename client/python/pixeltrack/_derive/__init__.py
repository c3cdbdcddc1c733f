"""pixeltrack-derive, which makes a first preset from the truth."""
