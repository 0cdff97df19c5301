"""The kinds of node, one module each. A new kind subclasses `BaseNode` in `base.py`."""
