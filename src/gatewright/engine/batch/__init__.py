"""Many runs as one unit of work, with results in row order."""
