"""Conversion of cells and JSON values to the types of a contract's fields."""
