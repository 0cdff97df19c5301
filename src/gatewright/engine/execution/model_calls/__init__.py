"""Getting a valid answer from a role's models."""
