"""Noise, rooms and faulty video, for training and for test conditions alike."""
