"""The parts of tools/benchmark.py. Each has `measure(folder, args)`, which yields lines of figures."""
