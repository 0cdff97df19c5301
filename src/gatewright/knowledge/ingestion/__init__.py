"""Extract claims from episodes, gate them, and commit those that are accepted."""
