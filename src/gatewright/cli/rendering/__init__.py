"""Formats and prints results, progress and summaries. Nothing here changes the store."""
