"""A trained model put to use: on trials, on data directories, and from Python."""
