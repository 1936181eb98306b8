"""What the report shows beyond the metrics. Each analysis takes a study's findings and returns plain tables."""
