"""Rendering of reports as text, tables and plots, for the terminal and for HTML."""
