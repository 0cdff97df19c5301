"""Checks, by replaying a sample, that finished runs would make the same requests under the current code."""
