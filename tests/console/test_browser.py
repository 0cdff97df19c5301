"""End-to-end tests of the console in Chromium."""

import pytest
from playwright.sync_api import expect

import gatewright as gw
from gatewright import evals
from gatewright.console import QueryLimits
from gatewright.knowledge import Claim, Episode, Knowledge
from gatewright.testing import ScriptedModel
from tests.console.factories import MARKUP, Refund, Ticket, build_tickets, check, extract, mail, refunds, screen
from tests.console.helpers import wait_for_status


def press_and_navigate(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def click_button(page, name):
    page.get_by_role("button", name=name).first.click()


def click_and_confirm(page, name):
    click_button(page, name)
    with page.expect_navigation():
        click_button(page, "Yes")


# Each request searches one run, so the page must continue the search by itself.
@pytest.mark.parametrize("query_limits", [QueryLimits(search_window_size=1, search_timeout_seconds=0)])
def test_live_run_list_leads_to_steps_and_fork(page, engine):
    expect(page.get_by_text("No runs yet")).to_be_visible()
    engine.run_many(refunds, build_tickets("fine", "junk", "doubt"), label="rows.csv")
    expect(page.locator(".batch")).to_contain_text("2 of 3 ended")
    expect(page.locator(".batch")).to_contain_text("4 calls · $1.00")
    engine.accept(1)
    expect(page.locator(".batch")).to_contain_text("3 of 3 ended")
    page.keyboard.type("/junk")
    press_and_navigate(page, "Enter")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.wait_for_load_state()
    page.keyboard.press("j")
    press_and_navigate(page, "Enter")
    taken_edges = page.locator(".taken").evaluate_all("edges => edges.map(edge => edge.dataset.edge)")
    assert set(taken_edges) == {
        "#START screen",
        "screen extract",
        "extract check",
        "check extract",
        "check check#DEAD_LETTER",
    }
    expect(page.locator(".timeline > li").nth(2)).to_contain_text("No order in 'junk'")
    with page.expect_navigation():
        page.locator("[data-node=extract]").click()
    expect(page.locator(".timeline > li")).to_have_count(2)
    page.locator("summary").first.click()
    expect(page.locator(".call").first).to_contain_text(
        'System Be brief. Prompt junk Reply {"text": "junk"}', use_inner_text=True
    )
    click_button(page, "Fork from here")
    page.locator("#fork").get_by_role("button", name="Fork").click()
    expect(page.locator("h1")).to_contain_text("T2~fork")
    expect(page.locator("h1 .status")).to_have_text("stopped")


def test_reviews_are_decided_by_shortcut_edit_form_and_bulk_action(page, engine):
    engine.run_many(refunds, build_tickets(*(f"doubt\r\n{index}" for index in range(6))), concurrency=1)
    press_and_navigate(page, "3")
    expect(page.locator(".notice")).to_contain_text("Doubtful: doubt")
    page.get_by_label("Your name").fill("Ann")
    page.keyboard.press("Escape")
    press_and_navigate(page, "a")
    page.keyboard.type("cnot a refund")
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    press_and_navigate(page, "r")
    press_and_navigate(page, "j")
    press_and_navigate(page, "e")
    page.get_by_label("amount").fill("012.5")
    page.get_by_label("cause").select_option("broken")
    page.get_by_label("fee").fill("1.10")
    page.get_by_label("urgent").select_option("true")
    page.get_by_label("due").fill("2027-02-03")
    click_button(page, "Add to lines")
    page.keyboard.type("lamp")
    click_button(page, "Remove this item")
    page.get_by_label("extra").fill('{"a": 1}')
    page.get_by_label("code").fill("lower")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("code")
    page.get_by_label("code").fill("OK")
    press_and_navigate(page, "Control+Enter")
    for run_id, status in {"T1": "done", "T2": "stopped", "T3": "waiting", "T4": "done"}.items():
        wait_for_status(engine, run_id, status)
    edits = {"amount": 12.5, "cause": "broken", "urgent": True, "due": "2027-02-03", "code": "OK", "extra": {"a": 1}}
    assert engine.get("T4").output == Refund(text="doubt\r\n3", lines=[{"item": "lamp"}], fee="1.10", **edits)
    assert (engine.review(2).note, engine.review(2).decided_by) == ("not a refund", "Ann")

    press_and_navigate(page, "l")
    page.keyboard.press("?")
    expect(page.locator("#shortcuts")).to_contain_text("Accept those selected")
    page.keyboard.press("Escape")
    page.keyboard.type("*jx")
    engine.reject(6)
    click_and_confirm(page, "Accept selected")
    expect(page.get_by_role("status")).to_contain_text("1 decided, 1 refused. Review 6")
    assert [engine.review(review_id).status for review_id in (3, 5)] == ["open", "accepted"]


def test_buttons_export_redrive_resume_and_cancel(page, engine, active_faults):
    for ticket in build_tickets("bug", "bug", "blocked", "doubt"):
        engine.run(refunds, ticket)
    engine.run(mail, Ticket(number="M", text=""))
    active_faults.clear()
    press_and_navigate(page, "4")
    expect(page.locator(".group .size")).to_have_text("2")
    page.locator(".group summary").click()
    with page.expect_download() as download:
        page.locator(".group").get_by_text("JSON Lines").click()
    assert download.value.path().read_text().count("unreadable") == 2
    click_and_confirm(page, "Redrive")
    expect(page.get_by_text("No open dead letters")).to_be_visible()
    page.goto("/runs/refunds/T3")
    click_button(page, "Resume")
    expect(page.locator("h1 .status")).to_have_text("done")
    page.goto("/runs/refunds/T4")
    click_and_confirm(page, "Cancel run")
    page.goto("/reviews")
    page.get_by_text("It did happen").click()
    click_button(page, "Record that it happened")
    for run_id, status in {"T1": "done", "T2": "done", "T3": "done", "T4": "cancelled", "M": "done"}.items():
        wait_for_status(engine, run_id, status)


def add_facts(store):
    sentence = "Dana joined Acme in January 2020."
    claim_fields = {"subject": "Dana", "subject_type": "person", "relation": "works_at", "object_type": "organization"}
    fact = claim_fields | {"quote": sentence, "object": "Acme", "ended": False, "start": "2020-01", "end": None}
    with gw.Engine(store, models=ScriptedModel([{"facts": [fact | {"confidence": 0.9}]}])) as engine:
        knowledge = Knowledge(engine)
        knowledge.ingest([Episode(text=f"{MARKUP} {sentence} More.", time="2020-02-01", id="e1")], single=True)
        knowledge.add([Claim(**claim_fields, object="<i>Initech</i>", start="2015", end="2019", episode="e2")])
        return knowledge.entity("Dana").id, knowledge.facts(object="Acme")[0].id


def test_entity_page_follows_as_of_date_and_links_to_quote(page, store, client):
    press_and_navigate(page, "5")
    expect(page.get_by_text("No facts yet")).to_be_visible()
    entity_id, _ = add_facts(store)
    page.goto("/knowledge?q=dan")
    page.get_by_role("link", name="Dana").click()
    expect(page.locator(".neighbourhood li")).to_contain_text(["Acme"])
    expect(page.locator(".intervals tr")).to_have_count(2)
    page.wait_for_load_state()
    page.get_by_label("As-of day").fill("17000")
    expect(page.locator(".neighbourhood li")).to_contain_text(["Initech"])
    expect(page.locator("[name=as_of]")).to_have_value("2016-07-18")
    page.locator(".intervals a", has_text="Acme").click()
    expect(page.locator("mark")).to_have_text("Dana joined Acme in January 2020.")
    past_facts = client.get(f"/api/knowledge/entities/{entity_id}/neighbourhood?as_of=2016").json()
    assert [fact["object"] for fact in past_facts] == ["<i>Initech</i>"]


def test_pages_fit_phone_width_and_escape_stored_text(page, engine, store):
    tickets = [Ticket(number=f"{word}{MARKUP}", text=f"{word} {MARKUP} {'w' * 300}") for word in ("junk", "doubt")]
    engine.run_many(refunds, tickets, label=MARKUP)
    entity_id, fact_id = add_facts(store)
    report = evals.calibrate(engine, check, [{"text": MARKUP, "label": False}, {"text": "junk", "label": False}])
    rungs = [gw.Graph(name, input=Ticket, output=Refund) for name in ("plain", "screened")]
    rungs[0].chain(gw.START, extract, gw.END)
    rungs[1].chain(gw.START, screen, extract, gw.END)
    ladder = evals.ladder(engine, [{"number": "1", "text": MARKUP, "answers": ["no"]}], rungs=rungs, pass_rate=0.9)
    page.goto("/?graph=refunds")
    page.set_viewport_size({"width": 360, "height": 700})
    run_url = page.locator("[data-row]").first.get_attribute("href")
    widths = {}
    markup_paths = ["/?graph=refunds", run_url, "/reviews/1", "/reviews/1?edit=true", "/reviews/list", "/dead-letters"]
    markup_paths += [
        "/dead-letters/like/1",
        "/dead-letters/1",
        f"/knowledge/facts/{fact_id}",
        f"/evaluations/{report.id}",
    ]
    markup_paths += [f"/evaluations/{ladder.id}"]
    for path in [
        *markup_paths,
        "/graphs",
        "/graphs/refunds",
        "/knowledge",
        f"/knowledge/entities/{entity_id}",
        "/evaluations",
    ]:
        assert page.goto(path).ok, path
        assert page.locator("main :is(script, img, i)").count() == 0, path
        if path in markup_paths:
            assert "<script>" in page.locator("main").text_content(), path
        widths[path] = page.evaluate("document.documentElement.scrollWidth")
    assert widths == dict.fromkeys(widths, 360)
