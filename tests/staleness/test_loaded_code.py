"""Loading a stored run's graph: its directory, unguarded scripts, and files that were edited after the import."""

import shutil
import sys
from pathlib import Path

import pytest

import gatewright as gw
from gatewright.console import create_app
from tests.cli.driver import run_cli
from tests.cli.helpers import unload_modules
from tests.console.conftest import TOKEN
from tests.console.helpers import AUTH_HEADERS, create_client, run_server
from tests.distributed.conftest import cluster, create_cluster  # noqa: F401
from tests.helpers import wait_until

FLOW = """
from pathlib import Path
from rules import allows

@gw.gate
def check(ticket: Ticket) -> gw.Accept | gw.Reject:
    return gw.Accept() if allows(1 / (ticket.n + 1)) else gw.Reject("No.")

@gw.effect
def send(ticket: Ticket) -> None:
    with Path("sent").open("a") as file:
        file.write("original")

graph = gw.Graph("sending", input=Ticket, id=get_ticket_number)
graph.chain(gw.START, check)
graph.branch(check, accept=(review := gw.review(Ticket)), reject=gw.END)
graph.branch(review, accept=send, reject=gw.END)
graph.chain(send, gw.END)
"""
ADD_GATE_EDIT = (
    "flow.py",
    "graph.branch(review, accept=send,",
    "added = gw.gate(lambda _: gw.Reject('No.'), name='added', reads=[Ticket], returns=gw.Accept | gw.Reject)\n"
    "graph.branch(added, accept=send, reject=gw.END)\ngraph.branch(review, accept=added,",
)


@pytest.fixture(autouse=True)
def write_project(project):
    project.write_flow(FLOW)
    project.write_file("rules.py", "def allows(n): return True")


def start_runs(project, options=""):
    """Create run 1, which waits for review 1, and run -1, which fails with dead letter 1."""
    run_cli(f"run flow.py --input 1 --input=-1 {options}")
    project.unload_modules()


@pytest.mark.parametrize("is_served", [True, False])
@pytest.mark.parametrize("edit", [ADD_GATE_EDIT, ("rules.py", "True", "False")])
def test_console_refuses_actions_after_edit_and_leaves_store_unchanged(project, edit, is_served):
    start_runs(project)
    with project.open_engine() as engine:
        app = create_app(engine, token=TOKEN, graphs=[project.load_graph()] if is_served else [])
        with run_server(app) as address, create_client(address, headers=AUTH_HEADERS) as client:
            assert client.get("/api/reviews/1/schema").status_code == 200
            project.edit_file(*edit)
            actions = {
                "reviews/1/accept": {},
                "reviews/decide": {"ids": [1], "decision": "accept"},
                "runs/sending/1/resume": {},
                "runs/sending/1/fork": {},
                "dead-letters/redrive": {"ids": [1]},
                **({"graphs/sending/runs": {"input": {"n": 2}}} if is_served else {}),
            }
            for path, body in actions.items():
                response = client.post(f"/api/{path}", json=body)
                assert response.status_code == 409, path
                assert edit[0] in response.text, path
        assert (len(engine.runs()), len(engine.reviews()), len(engine.dead_letters())) == (2, 1, 1)
    assert not Path("sent").exists()


def test_watching_engine_does_not_resume_run_after_edit(project, caplog):
    start_runs(project)
    with project.open_engine(graphs=[project.load_graph()]) as engine:
        engine.watch()
        project.edit_file(*ADD_GATE_EDIT)
        engine.accept(1)
        wait_until(lambda: "flow.py" in caplog.text, description="the warning that names flow.py")
    with project.open_engine() as engine, pytest.raises(gw.Refused, match="flow.py") as exception_info:
        engine.resume("1")  # Another engine in the same process has the same modules.
    assert exception_info.value.code == "code_replaced"
    project.unload_modules()
    with project.open_engine() as engine:
        assert engine.resume("1").path[-1] == "added"
    assert not Path("sent").exists()


def test_comment_does_not_stop_watching_engine(project):
    start_runs(project)
    with project.open_engine(graphs=[project.load_graph()]) as engine:
        engine.watch()
        project.edit_file("flow.py", "@gw.effect", "# A comment.\n@gw.effect")
        engine.accept(1)
        wait_until(lambda: engine.get("1").status == "done", description="run 1 to finish")


def test_worker_pauses_run_after_edit_and_new_worker_finishes_it(project, cluster):  # noqa: F811
    cluster.start_workers(1, "graph", file=project.directory / "flow.py")
    assert cluster.engine.run(project.load_graph(), {"n": 1}).status == "waiting"
    project.edit_file(*ADD_GATE_EDIT)
    cluster.engine.accept(1)
    paused_run = cluster.wait_for_status("1", "paused")
    assert paused_run.reason_code == "code_replaced"
    assert "flow.py" in paused_run.reason
    cluster.start_workers(1, "graph", file=project.directory / "flow.py")
    assert cluster.engine.run(project.load_graph(), {"n": 1}).path[-1] == "added"
    assert not Path("sent").exists()


@pytest.mark.parametrize(
    "store", ["default", "beside the graph", "outside the project", "passed from another directory"]
)
def test_project_copy_resumes_with_its_own_code(project, tmp_path, monkeypatch, store):
    options = {"beside the graph": "--db runs.db", "outside the project": f"--db {tmp_path}/runs.db"}.get(store, "")
    start_runs(project, options)
    sys.path.remove(str(project.directory))
    copy = shutil.copytree(project.directory, tmp_path / "copy")
    (copy / "flow.py").write_text((copy / "flow.py").read_text().replace("original", "copy"))
    if store == "passed from another directory":
        options = f"--db {copy}/.gatewright/store.db"
    else:
        monkeypatch.chdir(copy)
    run_cli(f"review accept 1 {options}")
    run_cli(f"resume {options}")
    assert Path("sent").read_text() == "copy"


def test_run_in_external_store_resumes_from_another_project(project, tmp_path, monkeypatch, db):
    start_runs(project, f"--db '{db}'")
    other_directory = tmp_path / "other_directory"
    other_directory.mkdir()
    (other_directory / "flow.py").write_text(Path("flow.py").read_text().replace('"sending"', '"unrelated"'))
    monkeypatch.chdir(other_directory)
    with gw.Engine(db) as engine:
        engine.accept(engine.reviews()[0])
        assert engine.resume("1").status == "done"


def test_module_target_resumes_from_subdirectory(project, monkeypatch):
    project.write_file("app/__init__.py", "")
    Path("flow.py").rename("app/flow.py")
    run_cli("run app.flow:graph --input 1")
    unload_modules(project.directory)
    sys.path.remove(str(project.directory))
    monkeypatch.chdir("app")
    run_cli("review accept 1")
    run_cli("resume")
    assert Path("sent").read_text() == "original"


RUN_STATEMENT = "with gw.Engine() as engine:\n    engine.run(graph, Ticket(n=5))\n"
UNGUARDED_SCRIPTS = {
    "top level": f"Path('sent').write_text('script')\n{RUN_STATEMENT}",
    "main function": f"def main():\n  Path('sent').touch()\n  {RUN_STATEMENT}main()",
    "other module": "import driver\ndriver.start(graph)",
}


@pytest.mark.parametrize("script", UNGUARDED_SCRIPTS.values(), ids=UNGUARDED_SCRIPTS)
def test_script_without_main_guard_is_refused_before_it_runs(project, script):
    start_runs(project)
    project.write_file("driver.py", "import gatewright as gw\ndef start(graph): gw.Engine().run(graph, {'n': 5})")
    project.write_flow(FLOW + script)
    for command in ("resume 1", "review accept 1 --edit '{\"n\": 3}'", "check flow.py"):
        result = run_cli(command)
        assert result.status != 0
        assert "__main__" in result.err
    with project.open_engine() as engine:
        assert (len(engine.runs()), len(engine.reviews())) == (2, 1)
    assert not Path("sent").exists()


def test_guarded_script_with_idle_engine_loads(project):
    main_block = "if __name__ == '__main__':\n    engine.run(graph, Ticket(n=5))"
    project.write_flow(
        f"{FLOW}import asyncio\nasyncio.run(asyncio.sleep(0))\nengine = gw.Engine(None, graphs=[graph])\n{main_block}"
    )
    assert run_cli("check flow.py").status == 0
