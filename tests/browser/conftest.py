"""Fixtures for the browser tests, which drive the dashboard in Chromium. `.ci/dashboard` runs them.

vedette_instance.py starts a real server, which scans the mock sites in mock_sites.py. dashboard_tab.py is the page
object through which the tests use the dashboard.
"""

import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

sys.path.append(str(Path(__file__).parent.parent / "client"))
from dashboard_tab import TIMEOUT_MS, DashboardTab  # noqa: E402
from vedette_instance import FLEET_SIZE, running_instance, scan_twice  # noqa: E402

expect.set_options(timeout=TIMEOUT_MS)
user_numbers = itertools.count()


@pytest.fixture(scope="session")
def instance(tmp_path_factory):
    """All tests share one server, because its scans and its import take longer than any test."""
    with running_instance(os.environ["VEDETTE_BINARY"], tmp_path_factory.mktemp("home")) as instance:
        scan_twice(instance)
        instance.take_screenshots("blog.acme.test")
        instance.import_fleet(FLEET_SIZE)
        yield instance


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        program = shutil.which("chromium")
        assert program, "install Chromium, as with `apt-get install chromium`"
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])


@pytest.fixture
def open_tab(browser, instance):
    """Opens a tab, signed in as a new user if a role is given. A script error or a CSP violation fails the test."""
    tabs = []

    def open_tab(role=None, **options):
        # Without a GPU, the loading animations take CPU time from the server that the page is waiting for.
        context = browser.new_context(reduced_motion="reduce", **options)
        context.set_default_timeout(TIMEOUT_MS)
        tab = DashboardTab(context.new_page(), instance.url)
        tabs.append(tab)
        if role:
            name = f"{role}{next(user_numbers)}"
            tab.user, tab.password = name, instance.add_user(name, role)
            tab.page.goto(instance.url)
            tab.sign_in()
        return tab

    yield open_tab
    for tab in tabs:
        tab.page.context.close()
    assert [error for tab in tabs for error in tab.errors] == []
