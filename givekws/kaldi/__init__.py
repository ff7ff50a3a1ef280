"""Kaldi's arks, specifiers and text tables."""
