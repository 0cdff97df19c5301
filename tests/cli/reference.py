"""Writes the reference in docs/cli.md from the commands themselves: python -m tests.cli.reference"""

import inspect
import re
from pathlib import Path

from gatewright.cli.app import COMMANDS, build_app

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
MARK = "<!-- What follows is written by: python -m tests.cli.reference -->\n"
SHARED = ("Reading files", "Budgets", "Filters")
PLAIN = ("Arguments", "Parameters")


def commands():
    app = build_app()
    for name, _, summary in (command for group in COMMANDS.values() for command in group):
        if app[name].default_command:
            yield name, summary, app[name]
        for inner in app[name]:
            if not inner.startswith("-"):
                yield f"{name} {inner}", inspect.getdoc(app[name][inner].default_command), app[name][inner]


def placeholder(argument):
    kinds = {"bool": "", "Path": "PATH", "int": "N", "float": "NUMBER"}
    return next((word for kind, word in kinds.items() if re.search(rf"\b\w*{kind}\b", str(argument.hint))), "TEXT")


def row(argument):
    if argument.name.startswith("-"):
        choices = argument.get_choices() if not argument.is_flag() else None
        value = "\\|".join(choices) if choices else argument.parameter.metavar or placeholder(argument)
        name = " ".join(filter(None, [", ".join(argument.names), value]))
    else:
        name = argument.name
    default = argument.field_info.default
    says = (argument.parameter.help or "").replace("|", "\\|")
    topic = "".join(f"{group.name}: " for group in argument.parameter.group if group.name not in (*SHARED, *PLAIN))
    return f"| `{name}` | {topic}{says}{f' By default {default}.' if argument.parameter.show_default else ''} |"


def table(rows):
    return "\n".join(["| Argument | Meaning |", "|---|---|", *rows])


def reference():
    sections, shared = [], {}
    for name, summary, command in commands():
        usage, own, groups = [f"gatewright {name}"], [], {}
        for argument in command.assemble_argument_collection(default_parameter=build_app().default_parameter):
            if not argument.show:
                continue
            if group := next((g.name for g in argument.parameter.group if getattr(g, "name", g) in SHARED), None):
                groups.setdefault(group, []).append(row(argument))
                continue
            own.append(row(argument))
            many = "..." if argument.is_var_positional() or "list" in str(argument.hint) else ""
            if not argument.name.startswith("-"):
                usage.append(f"{argument.name}{many}" if argument.required else f"[{argument.name}{many}]")
            elif argument.required:
                usage.append(f"{argument.name} {argument.parameter.metavar or placeholder(argument)}")
        shared |= groups
        also = " and ".join(f"[{group.lower()}](#{group.lower().replace(' ', '-')})" for group in groups)
        parts = [f"### {name}", f"`{' '.join(usage)}`", summary, table(own), also and f"Also the options under {also}."]
        sections.append("\n\n".join(filter(None, parts)))
    options = [f"### {group}\n\n{table(rows)}" for group, rows in shared.items()]
    return "\n\n".join(["\n## Commands", *sections, "## Shared options", *options]) + "\n"


def page():
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + reference()


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
