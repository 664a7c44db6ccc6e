from pathlib import Path

import pytest

from tests.cli.conftest import _in_an_empty_folder, cli  # noqa: F401
from tests.view import browsers
from tests.view.support import DESKTOP


@pytest.fixture(scope="package", params=browsers.PROGRAMS)
def tab(request, tmp_path_factory):
    """One tab of each browser serves all the tests, since a new one costs more than most of them."""
    api = pytest.importorskip("playwright.sync_api")
    if browsers.program(request.param) is None:
        pytest.skip(f"needs one of these on the PATH: {', '.join(browsers.PROGRAMS[request.param])}")
    with api.sync_playwright() as playwright:
        browser = browsers.launch(playwright, request.param, tmp_path_factory.mktemp("home"))
        yield browser.new_page(viewport=DESKTOP)
        browser.close()


@pytest.fixture
def view(tab, cli):  # noqa: F811
    """Write a tape's page, or with `output` a folder, and open it. No page may raise an error or break its policy."""
    faults, pages = [], []

    def note(fault):
        faults.append(str(fault))

    def show(path, *options, status=0, size=DESKTOP, at="", output=None):
        pages.append(Path(output or f"page{len(pages)}.html").resolve())
        assert cli("view", path, "-o", output or pages[-1], *options).status == status
        if tab.viewport_size != size:
            tab.set_viewport_size(size)
        tab.goto((pages[-1] / "index.html" if output else pages[-1]).as_uri() + at)
        return tab

    for event in ("pageerror", "console"):
        tab.on(event, note)
    yield show
    for event in ("pageerror", "console"):
        tab.remove_listener(event, note)
    assert faults == []
