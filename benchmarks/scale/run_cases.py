"""Cases that scale runs: their number, their length, their width, and the size of their input."""

from datetime import timedelta

import gatewright as gw
from benchmarks.harness import Workspace
from benchmarks.scale.calls import (
    NamedCalls,
    RepeatableCall,
    build_commands,
    build_get_requests,
    build_post_requests,
    get_store_path,
    mark_repeatable,
    open_console,
)
from benchmarks.scale.graphs import (
    Label,
    Ticket,
    build_loop,
    build_reducer_loop,
    build_rejected_fan_out,
    build_shared_input_fan_out,
    document_graph,
    fan_out_graph,
    identity_graph,
    triage_graph,
)
from benchmarks.scale.inputs import TICKET, generate_text, generate_ticket_rows, generate_tickets
from gatewright.files import read_rows, write_table
from gatewright.patterns.retrieval import Document, Retriever
from gatewright.testing import Recording, ScriptedModel
from tests.models.loopback import LoopbackServer


def generate_store_calls(workspace: Workspace) -> NamedCalls:
    size = workspace.size
    tickets = generate_tickets(size)
    with gw.Engine(get_store_path(workspace)) as engine:
        yield "run_many", lambda: len(engine.run_many(triage_graph, tickets)) == size
        yield "run_many, all finished", RepeatableCall(lambda: len(engine.run_many(triage_graph, tickets)) == size)
        yield "run, 100 times", lambda: all(engine.run(triage_graph, TICKET).status == "done" for _ in range(100))
        latest_run = engine.runs(limit=1)[0]
        getters = engine.get, engine.input, engine.steps, engine.calls
        repeatable_calls = {
            "runs(limit=50)": lambda: len(engine.runs(limit=50)) == 50,
            "runs": lambda: len(engine.runs()) == size + 100,
            "get, input, steps, calls": lambda: [getter(latest_run) for getter in getters],
            "counts": engine.counts,
            "stats": engine.stats,
            "reviews": lambda: len(engine.reviews()) == size // 10,
            "dead_letters": lambda: len(engine.dead_letters()) == size // 10,
            "dead_letter_groups": engine.dead_letter_groups,
            "fork": lambda: engine.fork(latest_run, "assign_team").status == "done",
            "submit, cancel": lambda: engine.cancel(engine.submit(triage_graph, TICKET)).status == "cancelled",
        }
        yield from mark_repeatable(repeatable_calls.items())
        yield "accept, every review", lambda: [engine.accept(review) for review in engine.reviews()]
        yield "resume", lambda: [run.status for run in engine.resume()] == ["done"] * (size // 10)
        yield "redrive", lambda: len(engine.redrive()) == size // 10
        yield "dismiss", lambda: engine.dismiss(engine.dead_letters()) == size // 10
        yield "prune", lambda: engine.prune(older_than=timedelta(0)) >= size


def generate_cli_calls(workspace: Workspace) -> NamedCalls:
    write_table(workspace.directory / "tickets.csv", generate_ticket_rows(workspace.size))
    yield from build_commands(workspace, "init starter", "run @triage_graph tickets.csv -o results.xlsx")
    with gw.Engine(get_store_path(workspace)) as engine:
        engine.run(triage_graph, TICKET, "one")
        engine.submit(triage_graph, TICKET, "two")
    read_commands = ["runs list", "runs list --json", "runs show one", "runs stats", "review list", "review show 1"]
    read_commands += ["dead list", "dead list --group", "dead show 1", "dead export -o dead.csv"]
    yield from mark_repeatable(build_commands(workspace, *read_commands))
    with LoopbackServer() as server:
        yield from build_commands(workspace, f"doctor @triage_graph --model {server.model}", env=server.env)
    yield from build_commands(workspace, "runs fork one", "runs cancel two", "review accept 1", "review reject 2")
    yield from _generate_console_calls(workspace)
    yield from build_commands(workspace, "review export -o labels.csv", "resume", "dead redrive --all")
    yield from build_commands(workspace, "dead dismiss --all", "runs prune --older-than 0s")


def _generate_console_calls(workspace: Workspace) -> NamedCalls:
    run_path = "/runs/triage/one"
    page_paths = ["/", "/?q=torn", run_path, "/graphs", "/graphs/triage", "/graphs/triage?whole=1"]
    page_paths += ["/reviews", "/reviews/list", "/reviews/3?edit=1"]
    page_paths += ["/dead-letters", "/dead-letters/like/1", "/dead-letters/1"]
    api_paths = ["/runs", run_path, f"{run_path}/steps", f"{run_path}/events", "/graphs", "/graphs/triage", "/batches"]
    api_paths += ["/reviews", "/reviews/3", "/reviews/3/schema"]
    api_paths += ["/dead-letters", "/dead-letters/groups", "/dead-letters/1", "/dead-letters/export?like=1"]
    bodies_by_path = {
        "/api/graphs/triage/runs": {"input": {"index": 1, "text": "Vague."}, "id": "three"},
        "/api/runs/triage/three/cancel": None,
        f"/api{run_path}/fork": {},
        "/api/reviews/3/accept": {"edit": {"text": "Clear."}},
        "/api/reviews/4/reject": {},
        "/api/reviews/decide": {"ids": [5], "decision": "accept"},
        "/api/dead-letters/redrive": {"ids": [1]},
        "/api/dead-letters/dismiss": {"ids": [2]},
    }
    with open_console(workspace, triage_graph) as client:
        yield from build_get_requests(client, *page_paths, *(f"/api{path}" for path in api_paths))
        yield from build_post_requests(client, bodies_by_path)


def _generate_inspection_calls(workspace: Workspace, graph_name: str, *extra_paths: str) -> NamedCalls:
    """Yield the commands and console requests that display the run with the id `one`."""
    yield from mark_repeatable(build_commands(workspace, "runs show one", "runs show one --json"))
    run_path = f"/runs/{graph_name}/one"
    paths = "/", run_path, f"/api{run_path}", f"/api{run_path}/steps", f"/graphs/{graph_name}"
    with open_console(workspace) as client:
        yield from build_get_requests(client, *paths, *extra_paths)


def generate_long_document_calls(workspace: Workspace) -> NamedCalls:
    size = workspace.size
    ticket = Ticket(index=0, text=generate_text(size))
    path = workspace.directory / "long.csv"
    yield "write_table", RepeatableCall(lambda: write_table(path, [ticket.model_dump()]))
    yield "read_rows", RepeatableCall(lambda: len(next(iter(read_rows(path, Ticket))).value.text) >= size - 2)
    long_reply = f"{ticket.text}\n```json\n{Label(team='billing').model_dump_json()}\n```"
    with gw.Engine(get_store_path(workspace), models=ScriptedModel([Label(team="billing"), long_reply])) as engine:
        yield "run, six nodes", lambda: engine.run(document_graph, ticket, "one").status == "done"
        yield "run, with a long reply", lambda: engine.run(document_graph, TICKET).status == "done"
        engine.run_many(triage_graph, [Ticket(index=index, text=ticket.text) for index in (1, 2)])
    read_commands = "runs show one --calls", "runs list", "review list", "review show 1", "dead show 1"
    yield from mark_repeatable(build_commands(workspace, *read_commands))
    extra_paths = "/?q=zebra", "/reviews/list", "/reviews/1?edit=1", "/dead-letters/1"
    yield from _generate_inspection_calls(workspace, "document", *extra_paths)
    yield "Retriever", RepeatableCall(lambda: Retriever([Document(doc_id="long", text=ticket.text)]))


def generate_long_run_calls(workspace: Workspace) -> NamedCalls:
    graph = build_loop(workspace.size)
    with gw.Engine(get_store_path(workspace)) as engine:
        yield "run", lambda: engine.run(graph, TICKET, "one").status == "waiting"
        yield "accept, resume", lambda: engine.accept(1) and engine.resume("one").status == "done"
        yield "steps", RepeatableCall(lambda: len(engine.steps("one")) == workspace.size + 1)
        # The fork reuses the decision of the review, so it does not wait.
        yield "fork", RepeatableCall(lambda: engine.fork("one", "review_ticket").status == "done")
        yield "Recording.of", RepeatableCall(lambda: Recording.of(engine, "one"))
        recording = Recording.of(engine, "one")
        yield "replay", RepeatableCall(lambda: recording.replay(graph))
        yield "events", lambda: list(engine.events(graph, TICKET))[-1].kind == "run_ended"
    yield from _generate_inspection_calls(workspace, "loop", "/runs/loop/one?only=problems")


def generate_fan_out_calls(workspace: Workspace) -> NamedCalls:
    size = workspace.size
    tickets = generate_tickets(size)
    with gw.Engine(get_store_path(workspace), models=ScriptedModel(lambda _: Label(team="billing"))) as engine:
        yield "run", lambda: engine.run(fan_out_graph, tickets, "one").status == "waiting"
        queries = {
            "steps": lambda: len(engine.steps("one")) >= 2 * size,
            "calls": lambda: len(engine.calls("one")) == size,
            "stats": engine.stats,
            "reviews": lambda: len(engine.reviews()) == size // 10,
            "dead_letters": lambda: len(engine.dead_letters()) == size // 10,
        }
        yield from mark_repeatable(queries.items())
        read_commands = "runs show one --calls", "review list", "dead list", "dead show 1"
        yield from mark_repeatable(build_commands(workspace, *read_commands))
        extra_paths = "/runs/fan_out/one?only=outer", "/reviews/1", "/dead-letters/like/1", "/dead-letters/1"
        yield from _generate_inspection_calls(workspace, "fan_out", *extra_paths)
        yield "accept, every review", lambda: all(engine.accept(review_id) for review_id in range(1, size // 10 + 1))
        yield "resume", lambda: engine.resume("one").status == "done"
        yield "Recording.of, replay", lambda: Recording.of(engine, "one").replay(fan_out_graph)


def generate_dead_branch_calls(workspace: Workspace) -> NamedCalls:
    size = workspace.size
    with gw.Engine(get_store_path(workspace)) as engine:
        yield "run", lambda: len(engine.run(build_rejected_fan_out(size), TICKET, "one").missed) == size
        yield "fork", lambda: engine.fork("one", "count_missed").status == "done"
        yield "redrive", lambda: len(engine.redrive()) == size
        yield "dismiss", lambda: engine.dismiss(engine.dead_letter_groups()[0].ids) == size
        yield "prune", lambda: engine.prune(older_than=timedelta(0)) == size + 2


def generate_shared_value_calls(workspace: Workspace) -> NamedCalls:
    size = workspace.size
    long_ticket = Ticket(index=0, text=generate_text(2000 * size))
    paragraph = generate_text(2000)
    with gw.Engine(get_store_path(workspace)) as engine:
        calls = {
            "run, each branch reads the input": lambda: (
                len(engine.run(build_shared_input_fan_out(size), long_ticket).output) == size
            ),
            "run, each step reads the total": lambda: len(engine.run(build_reducer_loop(size), TICKET).output) == size,
        }
        yield from mark_repeatable(calls.items())
        tickets = (Ticket(index=index, text=paragraph * 100) for index in range(size // 10))
        yield "stream, long rows", lambda: all(run.output for run in engine.stream(identity_graph, tickets))
