"""Scores for trials, from features or from media."""
