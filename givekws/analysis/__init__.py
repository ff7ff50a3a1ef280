"""Probes of encoders, and comparisons of systems with their reports."""
