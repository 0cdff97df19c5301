"""Turns an input into a stored run, for `run`, `submit` and batches alike."""
