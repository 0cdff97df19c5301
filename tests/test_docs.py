"""Runs the examples of the manual, each page in an empty directory, and checks its links and its coverage of the API.

A `python` block whose first line is `# name.py`, or any block with `title="name"`, is saved as that file. The other
`python` blocks of a page run as one script, and `sh` blocks run in bash. `text` and `console` blocks do not run.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gatewright as gw

ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
DOCS_PAGES = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [README, *DOCS_PAGES]
CODE_BLOCK_PATTERN = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
FILE_NAME_COMMENT_PATTERN = re.compile(r"# ([\w/]+\.py)\n")
RELATIVE_LINK_PATTERN = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")

# `__run_shell` carries the shell's final working directory over to the later blocks of the page.
SCRIPT_PRELUDE = """
def __save_file(name, text):
    import pathlib
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(text)

def __run_shell(commands):
    import os, pathlib, subprocess
    subprocess.run(["bash", "-euo", "pipefail", "-c", commands + "\\npwd > $WORKING_DIRECTORY_FILE"], check=True)
    os.chdir(pathlib.Path(os.environ["WORKING_DIRECTORY_FILE"]).read_text().strip())
"""


def convert_block(language, title, body):
    """Return the Python code that executes a code block, or None if the block does not run."""
    if title:
        return f"__save_file({title!r}, {body!r})"
    if language == "python":
        match = FILE_NAME_COMMENT_PATTERN.match(body)
        return f"__save_file({match[1]!r}, {body!r})" if match else body
    if language == "sh":
        return f"__run_shell({body!r})"
    return None


def build_script(page):
    """Return the examples of `page` as one script, whose line numbers match those of the page."""
    text, lines = page.read_text(), []
    for block in CODE_BLOCK_PATTERN.finditer(text):
        if code := convert_block(*block.groups()):
            first_line_index = text.count("\n", 0, block.start(3))
            lines += [""] * (first_line_index - len(lines))
            lines += code.splitlines()
    return "\n".join(lines)


def get_relative_path(page):
    return str(page.relative_to(ROOT))


def read_prose(page):
    return CODE_BLOCK_PATTERN.sub("", page.read_text())


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if build_script(page)], ids=get_relative_path)
def test_examples_run_without_error(page, tmp_path):
    working_directory, script_path = tmp_path / "work", tmp_path / "page.py"
    working_directory.mkdir()
    script_path.write_text(f"exec({SCRIPT_PRELUDE!r})" + build_script(page))
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(working_directory),
        "WORKING_DIRECTORY_FILE": str(tmp_path / "working_directory.txt"),
    }
    process = subprocess.run(
        [sys.executable, script_path], cwd=working_directory, env=environment, input="", capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout[-2000:] + process.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=get_relative_path)
def test_relative_links_resolve(page):
    prose = re.sub(r"`[^`\n]*`", "", read_prose(page))
    for path, anchor in RELATIVE_LINK_PATTERN.findall(prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in read_anchors(target), f"{path}#{anchor}"


def test_readme_links_to_every_page():
    readme = README.read_text()
    assert [page for page in DOCS_PAGES if f"({get_relative_path(page)})" not in readme] == []


def test_api_page_lists_every_export_and_engine_method():
    page = (ROOT / "docs/api.md").read_text()
    names = [*gw.__all__, *(name for name in dir(gw.Engine) if not name.startswith("_"))]
    assert [name for name in names if not re.search(rf"`{name}[`(]", page)] == []
