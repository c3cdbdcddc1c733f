"""The compiled part of `pixeltrack.Reconstructor` and `pixeltrack.Simulator`. All of it is internal."""
