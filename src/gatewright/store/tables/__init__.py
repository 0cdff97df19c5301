"""The row types of the core tables, and the statements that read and write them."""
