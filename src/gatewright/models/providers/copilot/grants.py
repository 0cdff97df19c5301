"""Conversion of a role's tool grants to CLI flags. Only the flags enforce the grants: the prompt omits them."""

import re

from gatewright.errors import UsageError
from gatewright.models.settings import ModelSettings

# The CLI names the tools that a model is offered differently from the permissions that those tools require.
_READ_TOOLS = ("view", "grep", "glob")
_TOOLS_BY_GRANT = {
    "read": _READ_TOOLS,
    **{tool: (tool,) for tool in _READ_TOOLS},
    "write": ("create", "edit", "apply_patch"),
    "shell": ("bash", "read_bash", "stop_bash", "powershell", "read_powershell", "stop_powershell"),
    "url": ("web_fetch",),
}
_PERMISSIONS = ("write", "shell", "url")
_NO_TOOLS = "none"
"""An empty `--available-tools` offers every tool. This value offers none, because no tool has this name."""
_GRANT_PATTERN = re.compile(r"(?P<name>\w+)(?P<scope>\([^()]*[^()\s][^()]*\))?")


def build_grant_flags(settings: ModelSettings) -> list[str]:
    """Return the flags for `allow`, `deny` and `plan`, or raise `UsageError` for an invalid grant."""
    allowed_grants = {grant: _parse_grant_name(grant) for grant in settings.allow}
    denied_grants = {grant: _parse_grant_name(grant) for grant in settings.deny}
    # Denying a scoped grant, such as shell(rm:*), leaves its tools available.
    hidden_tools = {tool for grant, name in denied_grants.items() if grant == name for tool in _TOOLS_BY_GRANT[name]}
    available_tools = {tool for name in allowed_grants.values() for tool in _TOOLS_BY_GRANT[name]} - hidden_tools
    flags = [f"--available-tools={','.join(sorted(available_tools)) or _NO_TOOLS}"]
    flags += [f"--allow-tool={grant}" for grant, name in allowed_grants.items() if name in _PERMISSIONS]
    flags += [f"--deny-tool={grant}" for grant, name in denied_grants.items() if name in _PERMISSIONS]
    if settings.plan:
        flags.append("--plan")
    return flags


def _parse_grant_name(grant: str) -> str:
    """Return the name of `grant` without its scope: `shell` for `shell(git log)`."""
    match = _GRANT_PATTERN.fullmatch(grant)
    if not match or match["name"] not in (_PERMISSIONS if match["scope"] else _TOOLS_BY_GRANT):
        raise UsageError(
            f"{grant!r} is not a Copilot grant.",
            code="invalid_grant",
            hint=f"The grants are {', '.join(_TOOLS_BY_GRANT)}. "
            "The last three accept a scope, as in shell(git log), write(notes.md) or url(example.com).",
        )
    return match["name"]
