"""Plumbing: devices, weights, progress bars, and hashes of code."""
