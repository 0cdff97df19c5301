"""Checks a graph once, and derives everything about it that does not depend on a run."""
