"""For the authors of plugins: examples to start from, and checks of the contracts."""
