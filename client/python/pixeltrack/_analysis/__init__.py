"""Holds results against their truth. What the package exports from here is public (docs/analysis.md)."""
