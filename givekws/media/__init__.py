"""Audio and video on one timeline, faces, and mouth crops."""
