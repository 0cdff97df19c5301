"""Helpers that several modules of command-line tests share."""

import csv
import io
import sys
from pathlib import Path

from tests.cli.driver import run_cli


def unload_modules(directory):
    """Remove the modules in `directory` from `sys.modules`, so that the next command imports them again."""
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(directory)):
            del sys.modules[name]


def write_orders(*rows):
    """Write orders.csv for the graph in shop.py. Each row is `id,item,amount`."""
    Path("orders.csv").write_text("".join(f"{line}\n" for line in ["id,item,amount", *rows]))


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def list_statuses(command):
    """Run `command` with `--json`, and return the status of each record that it prints."""
    return [record["status"] for record in run_cli(command, "--json").lines]


def get_statuses_by_id(command="runs list"):
    return {run["id"]: run["status"] for run in run_cli(command, "--json").lines}


def set_stdin(monkeypatch, *lines):
    monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{line}\n" for line in lines)))


def triage_ticket(request):
    """Return a correct model reply for a ticket of the starter project."""
    ticket = str(request.messages).rpartition("Ticket:")[2]
    return {"team": "billing", "order": next((order for order in ("A-1042", "B-2210") if order in ticket), None)}
