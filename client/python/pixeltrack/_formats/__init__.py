"""Reads, converts and writes results. What the package exports from here is public (docs/analysis.md)."""
