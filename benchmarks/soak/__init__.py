"""The soak test, which `python -m benchmarks.soak` runs."""
