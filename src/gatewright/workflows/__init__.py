"""The built-in workflows, one in each module of the same name.

Stores record these module paths, the names of their nodes and contracts, and a hash of each request. Renaming one, or
editing a prompt, pauses unfinished runs or makes results stale. The docstring of a pydantic class is part of its
JSON schema, and so of the prompt, which is why contracts are described in comments.
"""

BUILT_IN_WORKFLOWS = ("email", "refund", "route", "vote", "research", "refine")


def expand_target(target: str) -> str:
    """Return the `module:name` form of the name of a built-in workflow, and any other `target` unchanged."""
    return f"{__name__}.{target}:{target}" if target in BUILT_IN_WORKFLOWS else target
