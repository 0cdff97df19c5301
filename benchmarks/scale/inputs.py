"""Generated input data for the cases."""

import random
from typing import Any

from benchmarks.scale.graphs import Ticket

TICKET = Ticket(index=0, text="The parcel came late.")


def generate_text(length: int, seed: int = 0) -> str:
    """Return `length` characters of text with non-ASCII letters, quotes, commas and line breaks."""
    words = [f"{stem}{index}" for index in range(500) for stem in ("parcel", "café", '"late",', "refund.\n")]
    return " ".join(random.Random(seed).choices(words, k=length // 8 + 1))[:length]


def generate_ticket_rows(count: int) -> list[dict[str, Any]]:
    return [{"index": index, "text": f"Parcel {index} came late, and the box was torn."} for index in range(count)]


def generate_tickets(count: int) -> list[Ticket]:
    return [Ticket(**row) for row in generate_ticket_rows(count)]
