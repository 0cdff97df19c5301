"""One reader for each source of rows: CSV, JSON, xlsx, data frames and directories."""
