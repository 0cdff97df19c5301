"""One executor for each kind of node. `interpreter.py` selects among them."""
