"""Scorers, which decide whether a run of a case passed."""
