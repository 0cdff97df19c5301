import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import gatewright as gw
from gatewright.console import QueryLimits, create_app
from tests.console.factories import build_model, mail, many, refunds
from tests.console.helpers import AUTH_HEADERS, TOKEN, create_client, run_server


@pytest.fixture
def active_faults():
    """The faults that the node `screen` raises. A test clears the set to simulate a fix."""
    return {"bug", "blocked"}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture
def engine(store, active_faults):
    resources = {"active_faults": active_faults}
    with gw.Engine(store, models=build_model(), resources=resources, graphs=[refunds, many, mail]) as engine:
        yield engine


@pytest.fixture
def query_limits():
    """A test overrides this by parametrizing it."""
    return QueryLimits()


@pytest.fixture
def base_url(engine, query_limits):
    app = create_app(engine, token=TOKEN, graphs=[refunds], max_body_bytes=100_000, query_limits=query_limits)
    with run_server(app) as base_url:
        yield base_url


@pytest.fixture
def client(base_url):
    with create_client(base_url, headers=AUTH_HEADERS) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    # The scope is the module, because Playwright keeps an event loop running in this thread.
    with sync_playwright() as playwright:
        arguments = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@pytest.fixture
def page(browser, base_url):
    """A signed-in page. A script error, a content policy violation or a cross-origin request fails the test."""
    errors = []

    def check_console_message(message):
        if "Content Security" in message.text:
            errors.append(message.text)

    def check_request(request):
        if not request.url.startswith(base_url):
            errors.append(request.url)

    with browser.new_context(base_url=base_url) as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", check_console_message)
        page.on("request", check_request)
        page.goto(f"/?token={TOKEN}")
        yield page
        assert errors == []
