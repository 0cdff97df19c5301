"""The tables and statements that distributed workers use. They require PostgreSQL."""
