"""Metrics, resampling and significance, in numpy alone."""
