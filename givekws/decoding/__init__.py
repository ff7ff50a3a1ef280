"""Scores for trials, search in long recordings, calibration, and the `Spotter`."""
