"""Types and functions that several patterns use. This package imports no pattern."""
