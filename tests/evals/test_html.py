"""HTML reports, rendered in Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

import gatewright as gw
from gatewright import evals
from gatewright.testing import Reply, ScriptedModel
from tests.evals.factories import Ticket, build_chain, build_judge_reply, politeness_judge, respond

MARKUP = '</td></svg><img src=x onerror="document.title=1"> & <b>bold'


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


@pytest.fixture(scope="module")
def reports():
    def generate_reply(request):
        return Reply(f'{{"answer": "{request.node}"}}', 1, 1, 0.003 if request.node == "expensive" else 0.001)

    @gw.gate
    def echo_gate(ticket: Ticket) -> gw.Accept:
        return gw.Accept(ticket.text, score=len(ticket.text))

    rungs = [build_chain("<i>cheap", respond), build_chain("expensive", respond.named("expensive"))]
    rows = [{"text": text, "answers": ["expensive"], "label": False} for text in (MARKUP, "plain")]
    judge_reply = build_judge_reply(False) | {"reason": MARKUP}
    model = ScriptedModel(generate_reply, by_node={"politeness_judge": lambda _: judge_reply})
    with gw.Engine(None, models=model) as engine:
        return {
            "ladder": evals.ladder(engine, rows, rungs=rungs, pass_rate=0.9),
            "eval": evals.evaluate(engine, rungs[0], rows, scorers=[politeness_judge]),
            "calibration": evals.calibrate(engine, echo_gate, rows, max_false_pass=0.9),
        }


def get_heading_red_channel(page, color_scheme):
    page.emulate_media(color_scheme=color_scheme)
    color = page.locator("h1").evaluate("heading => getComputedStyle(heading).color")
    return int(color.removeprefix("rgb(").split(",")[0])


@pytest.mark.parametrize("kind", ["ladder", "eval", "calibration"])
def test_page_escapes_markup_and_loads_no_resources(page, reports, kind):
    page.set_content(evals.html_page(reports[kind]))
    assert MARKUP in page.inner_text("main")
    assert page.locator("img, b, i, script, [src], [href]").count() == 0
    assert page.locator("svg").is_visible()


def test_plot_places_higher_cost_to_the_right_and_higher_pass_rate_above(page, reports):
    page.set_content(evals.html_page(reports["ladder"]))
    cheap_box, expensive_box = (point.bounding_box() for point in page.locator(".point circle").all())
    assert expensive_box["x"] > cheap_box["x"]
    assert expensive_box["y"] < cheap_box["y"]
    plot_texts = set(page.locator("svg text").all_text_contents())
    assert {"<i>cheap", "expensive (chosen)", "Cost of 1,000 runs in US dollars"} <= plot_texts


def test_text_color_follows_the_color_scheme(page, reports):
    page.set_content(evals.html_page(reports["eval"]))
    assert get_heading_red_channel(page, "light") < 60
    assert get_heading_red_channel(page, "dark") > 200
