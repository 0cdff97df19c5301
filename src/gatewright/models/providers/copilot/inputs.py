"""The inputs of one CLI process: its prompt, its attachments and its home directory."""

import json
import mimetypes
import os
import re
from contextlib import suppress
from pathlib import Path

from gatewright.graph.file import File
from gatewright.models.protocol import Request

_COMMENT_LINE_PATTERN = re.compile(r"^\s*//.*", re.MULTILINE)
_LOGIN_KEY_PATTERN = re.compile("logged_?in|token", re.IGNORECASE)


def build_prompt(request: Request) -> str:
    """Combine the system prompt, the messages and the schema, because the CLI accepts only one text."""
    sections = [f"<instructions>\n{request.system}\n</instructions>"] if request.system else []
    sections += [f"<{message.role}>\n{message.text}\n</{message.role}>" for message in request.messages[:-1]]
    # The tag prevents the CLI from reading a prompt that starts with a slash as a command.
    sections.append(f"<user>\n{request.prompt}\n</user>")
    if request.schema:
        sections.append(f"Reply with only a JSON object that fits this JSON schema:\n{json.dumps(request.schema)}")
    return "\n\n".join(sections)


def write_attachments(request: Request, directory: Path) -> list[Path]:
    """Write the files of `request` to `directory`, and return their paths."""
    files = [part for message in request.messages for part in message.parts if isinstance(part, File)]
    paths = []
    for index, file in enumerate(files, 1):
        path = directory / f"attachment-{index}{mimetypes.guess_extension(file.media_type) or ''}"
        path.write_bytes(file.data)
        paths.append(path)
    return paths


def create_private_home(parent_directory: Path) -> Path:
    """Create a `COPILOT_HOME` that contains only the user's login.

    The user's hooks, MCP servers and saved approvals then do not apply, and no prompt is saved in the user's home.
    """
    private_home = parent_directory / "home"
    private_home.mkdir()
    user_home = Path(os.environ.get("COPILOT_HOME") or "~/.copilot").expanduser()
    with suppress(OSError, ValueError):
        config = json.loads(_COMMENT_LINE_PATTERN.sub("", (user_home / "config.json").read_text("utf-8")))
        login = {key: value for key, value in config.items() if _LOGIN_KEY_PATTERN.search(key)}
        (private_home / "config.json").write_text(json.dumps(login), "utf-8")
    return private_home
