"""Importing a graph from a target, which is `file.py:name` or `module:name`."""
