"""pixeltrack-scan, which varies one or two settings over a sample (docs/scan.md)."""
