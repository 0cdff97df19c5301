"""Benchmarks of speed and quality, and the soak test. See docs/speed.md."""
