"""Metrics, calibration, resampling and significance, in numpy alone."""
