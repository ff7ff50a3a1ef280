"""Data directories, trials, media, noise and arks: the only code that knows those formats."""
