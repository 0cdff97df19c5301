"""Queries that span tables or take filters. Callers pass filter objects, never SQL."""
