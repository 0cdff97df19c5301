"""Persistence of runs, their journals, model calls, reviews and dead letters, on SQLite or PostgreSQL."""
