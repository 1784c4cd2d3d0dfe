"""Benchmarks of Oversight and its peers: `python -m bench --help`."""
