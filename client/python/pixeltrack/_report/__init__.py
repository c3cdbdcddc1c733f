"""pixeltrack-report. Its flags and its JSON are public (docs/report.md); these modules are not."""
