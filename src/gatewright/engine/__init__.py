"""Executes graphs, and operates on stored runs."""
