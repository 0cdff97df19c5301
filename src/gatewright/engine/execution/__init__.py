"""Executes one run. It contains no SQL, and reaches the store only through a `Recorder`."""
