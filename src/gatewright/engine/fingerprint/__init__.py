"""The fingerprint of a graph's code: a hash of the project's functions, constants and files that its nodes reach."""
