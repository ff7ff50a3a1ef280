"""Pairs, batches, the loop and its checkpoints."""
