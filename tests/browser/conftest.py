"""The dashboard in Chromium, against a real server that has scanned an estate on loopback. `.ci/dashboard` runs it."""

import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

sys.path.append(str(Path(__file__).parent.parent / "client"))
import world as worlds  # noqa: E402
from visitor import Visitor  # noqa: E402

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)
numbers = itertools.count()


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    with worlds.serving(os.environ["VEDETTE_BINARY"], tmp_path_factory.mktemp("home")) as world:
        worlds.scan_twice(world)
        world.photograph("blog.acme.test")
        world.import_fleet(worlds.FLEET)
        yield world


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        assert program, "install Chromium, as with `apt-get install chromium`"
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def visit(browser, world):
    """Opens a tab, signed in as a new user of a role. Any script error or breach of the policy fails the test."""
    visitors = []

    def visit(role=None, **options):
        context = browser.new_context(**options)
        context.set_default_timeout(PATIENCE_MS)
        visitor = Visitor(context.new_page(), world.url)
        visitors.append(visitor)
        if role:
            name = f"{role}{next(numbers)}"
            visitor.user, visitor.password = name, world.add_user(name, role)
            visitor.page.goto(world.url)
            visitor.sign_in()
        return visitor

    yield visit
    for visitor in visitors:
        visitor.page.context.close()
    assert [fault for visitor in visitors for fault in visitor.faults] == []
