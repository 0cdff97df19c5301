"""Helpers for testing graphs."""

# The imports are lazy because pytest imports this package for its plugin, also in projects that test no graph.
lazy from gatewright.models.protocol import ModelError, Reply, Request
lazy from gatewright.testing.assertions import assert_path, assert_visited
lazy from gatewright.testing.clock import FakeClock
lazy from gatewright.testing.coverage import EdgeCoverage
lazy from gatewright.testing.crashes import crash_at_every_step
lazy from gatewright.testing.paths import walk_paths
lazy from gatewright.testing.placeholders import placeholder_reply
lazy from gatewright.testing.recording import Recording
lazy from gatewright.testing.scripted import ScriptedModel

__all__ = [
    "EdgeCoverage",
    "FakeClock",
    "ModelError",
    "Recording",
    "Reply",
    "Request",
    "ScriptedModel",
    "assert_path",
    "assert_visited",
    "crash_at_every_step",
    "placeholder_reply",
    "walk_paths",
]
