"""A document graph for workers. Marker files in the working directory control its gate."""

import time
from pathlib import Path

import gatewright as gw
from tests.engine.factories import Done, Item, Total, build_chain, gather, get_ticket_number, split


@gw.gate
def check_item(item: Item) -> gw.Accept | gw.Reject | gw.Unsure:
    while Path(f"hold-{item.n}").exists():
        Path(f"held-{item.n}").touch()
        time.sleep(0.01)
    if Path(f"fail-{item.n}").exists():
        raise ValueError("A bug.")
    if Path(f"review-{item.n}").exists():
        return gw.Unsure("Unusual item.")
    return gw.Reject("Unfit item.") if Path(f"reject-{item.n}").exists() else gw.Accept()


@gw.node
def finish_item(item: Item) -> Done:
    return Done(n=item.n)


@gw.effect
def save_count(total: Total, tx: gw.Tx) -> None:
    tx.execute("INSERT INTO saved (value) VALUES (?)", (len(total.done),))


ask = gw.review(Item, name="ask")
worker = gw.Graph("worker", input=Item, output=Done)
worker.chain(gw.START, check_item)
worker.branch(check_item, accept=finish_item, unsure=ask, reject=gw.DEAD_LETTER)
worker.branch(ask, accept=finish_item, reject=gw.DEAD_LETTER)
worker.chain(finish_item, gw.END)
documents = build_chain(
    split, gw.each(worker, limit=10), gather, save_count, name="documents", output=Total, id=get_ticket_number
)
