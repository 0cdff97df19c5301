"""The minimum and maximum number of model calls in one run of a graph."""
