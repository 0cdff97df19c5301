"""Staleness that is detected by rendering the requests of finished runs again."""

import asyncio
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gatewright as gw
from gatewright.engine.fingerprint.volatile_text import mask_volatile_values, matches_stable_words
from gatewright.testing import ScriptedModel
from tests.cli.driver import gatewright
from tests.models.loopback import LoopbackServer
from tests.staleness.factories import write_prompt_flow

GRAPH_SOURCES = {
    "llm": "graph = build_chain(ask, output=Answer)",
    "system": 'graph = build_chain(gw.llm(Answer, lambda: "Hi", name="a", reads=[], system=read_prompt()))',
    "nested": """
inner = build_chain(ask, name="inner", output=Answer)
graph = build_chain(build_chain(inner, name="middle", output=Answer), output=Answer)""",
    "parallel": 'graph = build_chain(gw.parallel(ask, ask.named("other")))',
    "each": """
@gw.llm(Answer)
async def work(item: Item) -> str:
    return f"{read_prompt()} {item.n}"
graph = build_chain(split, gw.each(work, limit=9))""",
    "judge": """
judge = gw.judge(Ticket, read_prompt())
graph = gw.Graph("judged", input=Ticket)
graph.chain(gw.START, judge)
graph.branch(judge, default=gw.END)""",
    "second ask": """
@gw.node(max_calls=2)
async def converse(ticket: Ticket, llm: gw.LLM) -> Answer:
    first = await llm.ask("First", Answer)
    try:
        return await llm.ask(f"{read_prompt()} {first.text}", Answer)
    except Exception:
        return first
graph = build_chain(converse)""",
    "concurrent asks": """
@gw.node(max_calls=9)
async def converse(ticket: Ticket, llm: gw.LLM) -> None:
    async def ask_later(word):
        await asyncio.sleep(random.random() / 1000)
        await llm.ask(word, Answer)
    async with asyncio.TaskGroup() as group:
        for word in read_prompt().split():
            group.create_task(ask_later(word))
graph = build_chain(converse)""",
    "stopped in nested graph": """
inner = gw.Graph("inner", input=Ticket)
inner.chain(gw.START, ask, gw.DEAD_LETTER)
graph = build_chain(inner)""",
}


@pytest.mark.parametrize("text", GRAPH_SOURCES.values(), ids=GRAPH_SOURCES)
def test_editing_prompt_file_makes_results_stale(project, text):
    write_prompt_flow(project, text)
    project.run_rows()
    project.assert_current()
    project.edit_file("prompt.txt", "50", "80")
    project.assert_stale()
    assert len(project.run_rows(keep=True)) == 3
    project.run_rows(again=True)
    assert any("80" in f"{request.system}{request.prompt}" for request in project.model.requests)
    project.assert_current()


def test_staleness_check_finds_only_row_that_reached_changed_node(project, db):
    project.db = db
    write_prompt_flow(
        project,
        """
@gw.router
def is_rare(ticket: Ticket) -> bool:
    return ticket.n == 77
graph = gw.Graph("rare", input=Ticket)
graph.chain(gw.START, is_rare)
graph.branch(is_rare, {True: ask, False: gw.END})
graph.chain(ask, gw.END)""",
    )
    project.run_rows(600)
    project.edit_file("prompt.txt", "50", "80")
    assert "ask" in str(project.assert_stale(600))


def test_staleness_check_runs_no_effect_review_or_plain_node_and_stores_nothing(project):
    write_prompt_flow(
        project,
        """
def log(word):
    with open("log", "a") as file:
        file.write(word + " ")
plain = gw.node(lambda: log("plain"), name="plain", reads=[], returns=type(None))
@gw.effect
def send(answer: gw.Accepted[Answer]) -> None:
    log("sent")
graph = gw.Graph("sending", input=Ticket, id=get_ticket_number)
graph.chain(gw.START, plain, ask, review := gw.review(Answer))
graph.branch(review, accept=send, reject=gw.END)
graph.chain(send, gw.END)""",
    )
    project.run_rows(1)
    with project.open_engine() as engine:
        engine.accept(engine.reviews()[0])
    project.run_rows(1)
    project.assert_current(1)
    project.edit_file("prompt.txt", "50", "80")
    project.assert_stale(2)
    with project.open_engine() as engine:
        assert (len(engine.runs()), len(engine.reviews(status=None))) == (1, 1)
    assert Path("log").read_text() == "plain sent "


def test_run_stream_and_arun_many_report_changed_prompt(project):
    write_prompt_flow(project, GRAPH_SOURCES["llm"])
    graph = project.load_graph()

    async def stream_rows():
        async with project.open_engine() as engine:
            return [run.status async for run in engine.stream(graph, [{"n": 1}])]

    async def run_rows():
        async with project.open_engine() as engine:
            return [run.status for run in await engine.arun_many(graph, [{"n": 1}])]

    with project.open_engine() as engine:
        calls = [
            lambda: [engine.run(graph, {"n": 1}, "a").status],
            lambda: asyncio.run(stream_rows()),
            lambda: asyncio.run(run_rows()),
        ]
        assert [call() for call in calls * 2] == [["done"]] * 6
        project.edit_file("prompt.txt", "50", "80")
        for call in calls:
            with pytest.raises(gw.StaleResults):
                call()
        assert engine.run(graph, {"n": 1}, "a", keep=True).status == "done"


def test_cli_reports_changed_prompt_and_max_tokens(project, monkeypatch):
    write_prompt_flow(project, GRAPH_SOURCES["llm"])
    with LoopbackServer(lambda _: {"text": "A reply"}) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        project.write_file("gatewright.toml", f'[models.default]\nmodel = "{server.model}"\nmax_tokens = 500\n')
        assert [gatewright("run flow.py --input 1").status for _ in range(2)] == [0, 0]
        for name, old, new in [("prompt.txt", "50", "80"), ("gatewright.toml", "= 500", "= 900")]:
            project.edit_file(name, old, new)
            result = gatewright("run flow.py --input 1")
            assert result.status == 1
            assert "--again" in result.err
            assert gatewright("run flow.py --input 1 --again").status == 0


def test_editing_docstring_of_output_type_makes_results_stale(project):
    write_prompt_flow(
        project,
        """
class DocumentedAnswer(Answer):
    "Short."
graph = build_chain(gw.llm(DocumentedAnswer, lambda: "Hi", reads=[]))""",
    )
    project.run_rows()
    project.edit_file("flow.py", "Short.", "Long.")
    project.assert_stale()


@pytest.mark.parametrize(
    "expression",
    [
        "datetime.datetime.now()",
        "STARTED",
        "uuid.uuid4()",
        "random.randrange(1000)",
        "' '.join(random.sample('abcdef', random.randint(1, 3)))",
        "(datetime.date.today() + get_offset()).strftime('%A, %B %d, %Y')",
    ],
)
def test_prompt_comparison_ignores_only_dates_and_random_values(project, monkeypatch, expression):
    write_prompt_flow(
        project,
        f"""
STARTED = time.time()
get_offset = lambda: datetime.timedelta(int(os.environ["OFFSET_DAYS"]))
graph = build_chain(gw.llm(Answer, lambda: f"Given {{{expression}}} {{read_prompt()}}", reads=[]))""",
    )
    monkeypatch.setenv("OFFSET_DAYS", "0")
    project.run_rows()
    monkeypatch.setenv("OFFSET_DAYS", "400")
    project.assert_current()
    project.edit_file("prompt.txt", "50", "80")
    project.assert_stale()


def test_editing_date_makes_results_stale_when_code_reads_no_clock(project):
    write_prompt_flow(project, GRAPH_SOURCES["llm"])
    project.write_file("prompt.txt", "The deadline is 2027-01-31")
    project.run_rows()
    project.edit_file("prompt.txt", "01-31", "02-28")
    project.assert_stale()


def test_prompt_that_reads_the_store_is_not_compared(project):
    write_prompt_flow(
        project,
        """
@gw.llm(Answer)
def count(ticket: Ticket, context: gw.Context) -> str:
    return str(context.store.execute("SELECT COUNT(*) FROM gw_calls").fetchone())
graph = build_chain(count)""",
    )
    project.run_rows()
    project.assert_current()


def test_template_that_no_longer_renders_is_stale(project):
    write_prompt_flow(project, "graph = build_chain(gw.llm(Answer, lambda: read_prompt().format(), reads=[]))")
    project.run_rows()
    project.write_file("prompt.txt", "Answer {missing}")
    project.assert_stale()


def test_redriven_step_is_compared_by_its_latest_request(project):
    write_prompt_flow(project, 'graph = build_chain(ask.named("first"), output=Answer)')
    working_model, project.model = project.model, ScriptedModel(lambda _: "no JSON")
    assert project.run_rows(1)[0].status == "failed"
    project.model = working_model
    project.edit_file("prompt.txt", "50", "80")
    with project.open_engine() as engine:
        assert engine.redrive()[0].status == "done"
    project.assert_current(1)
    project.edit_file("prompt.txt", "80", "50")
    project.assert_stale(1)


@given(st.datetimes(), st.datetimes(), st.uuids(), st.uuids())
def test_all_timestamps_and_uuids_have_same_mask(first_time, second_time, first_id, second_id):
    first, second = f"At {first_time.isoformat()}, {first_id}.", f"At {second_time.isoformat()}, {second_id}."
    assert mask_volatile_values(first) == mask_volatile_values(second)


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=4).map(" ".join), min_size=1, max_size=4))
def test_rendering_matches_template_unless_stable_word_differs(variable_parts):
    renderings = [f"start {part} end" for part in variable_parts]
    assert matches_stable_words(renderings[0], renderings)
    assert not matches_stable_words(renderings[0].replace("start", "begin"), renderings)
