"""The source of every figure in the docs. Run a module with python -m benchmarks.NAME."""
