"""Redriven branches and confirmations on a worker."""

from pathlib import Path

import gatewright as gw
from tests.distributed import lineage_flows
from tests.distributed.conftest import until
from tests.engine.factories import Done, Ticket, Total


def test_a_worker_merges_a_redriven_branch_and_asks_for_a_confirmation(site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    site.workers(1, "documents", file=lineage_flows.__file__)
    graph, engine = lineage_flows.documents, site.engine
    markers = [Path("reject-0"), Path("fail-1"), Path("review-3")]
    for marker in markers:
        marker.touch()
    assert engine.run(graph, Ticket(n=4)).status == "waiting"
    with gw.Engine(site.db) as desk:
        desk.reject(desk.reviews()[0])
        site.reaches("4", "failed")
        for marker in markers:
            marker.unlink()

        # The failed run is retried while the redriven branch 0 is held, and must not publish without that branch.
        (hold := Path("hold-0")).touch()
        desk.requeue()
        until(Path("held-0").exists)
        assert (desk.get("4").status, site.saved()) == ("queued", [])
        hold.unlink()
        assert site.reaches("4", "done").output == Total(done=[0, 1, 2], missed=[3])

        (branch,) = engine.redrive(desk.dead_letters())
        (confirmation,) = desk.reviews()
        assert (branch.status, confirmation.value) == ("waiting", {"n": 3})
        desk.accept(confirmation, edit={"n": 30})
        assert site.reaches(branch, "done").output == Done(n=30)
    run = engine.run(graph, Ticket(n=4))
    assert (run.output, run.linked, site.saved()) == (Total(done=[0, 1, 2], missed=[3]), [branch.id], [3])
