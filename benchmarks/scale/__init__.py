"""The scaling benchmark, which `python -m benchmarks.scale` runs.

A case is a generator that takes a `Workspace`, creates data of its size, and yields the named calls to time, in order.
A call reports a wrong result by raising an exception or returning a false value.
"""
