"""Atomic writers of CSV, TSV, JSON Lines and xlsx files."""
