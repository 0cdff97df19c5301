"""Acquires runs from the store, executes them on the engine's event loop, and releases them."""
