"""Client-side rate limiting: the configured limits, and the server's limit as inferred from its 429 responses."""
