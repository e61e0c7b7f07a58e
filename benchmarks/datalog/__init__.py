"""Datalog workloads beside Soufflé, DuckDB and SciPy. Run `python -m benchmarks.datalog --help`."""
