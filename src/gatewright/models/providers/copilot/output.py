"""Parsing of the output of one CLI process: its events, its usage file and its trace file."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

type CliEvent = tuple[str, dict[str, Any]]
"""The type and the data of one line of the CLI's JSON output."""


def parse_events(output: str) -> list[CliEvent]:
    return [(line["type"], line["data"]) for line in _parse_json_lines(output) if {"type", "data"} <= line.keys()]


def read_token_counts(usage_file: Path) -> tuple[int, int]:
    """Return the input and output tokens, or zeros if the CLI did not report them."""
    try:
        counts = [model["usage"] for model in json.loads(usage_file.read_bytes())["modelMetrics"].values()]
        return sum(count["inputTokens"] for count in counts), sum(map(_count_output_tokens, counts))
    except OSError, ValueError, LookupError:
        return 0, 0


def read_finish_reasons(trace_file: Path) -> list[str]:
    """Return the finish reasons of the last request in an OpenTelemetry file. The CLI's events do not have them."""
    reasons = []
    with suppress(FileNotFoundError):
        for span in _parse_json_lines(trace_file.read_text("utf-8")):
            attributes = span.get("attributes", {})
            if span.get("type") == "span" and attributes.get("gen_ai.operation.name") == "chat":
                reasons = attributes.get("gen_ai.response.finish_reasons", [])
    return reasons


def _count_output_tokens(counts: dict[str, int]) -> int:
    """Return the output count, plus the reasoning count if that is larger and so cannot be included in it."""
    output_tokens, reasoning_tokens = counts["outputTokens"], counts.get("reasoningTokens", 0)
    return output_tokens + reasoning_tokens if reasoning_tokens > output_tokens else output_tokens


def _parse_json_lines(text: str) -> Iterator[dict[str, Any]]:
    for line in text.split("\n"):  # splitlines() would also split at Unicode separators inside a reply.
        with suppress(ValueError):
            if isinstance(value := json.loads(line), dict):
                yield value
