"""The implementations of `Database`: SQLite and PostgreSQL."""
