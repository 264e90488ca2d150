import shutil
from types import SimpleNamespace

import pytest

from support.browser import PATIENCE_MS, chromium, start_ui
from support.site import TOWN, Site


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    """An installation that a module's tests share, with the example town and a worker."""
    with Site(tmp_path_factory.mktemp("site")) as site:
        shutil.copy(TOWN, site.folder)
        site.worker()
        yield site


@pytest.fixture(scope="module")
def client(shared_site):
    return shared_site.local_client()


@pytest.fixture(scope="module")
def runs(client):
    """The town as it is, and with more demand."""
    return SimpleNamespace(
        base=client.run("run_simulation", network="town.inp"),
        peak=client.run("run_simulation", network="town.inp", changes=[{"demand_factor": 1.4}]),
    )


@pytest.fixture(scope="module")
def signed_in(shared_site, browser):
    ui = start_ui(shared_site)
    context = browser.new_context(base_url=f"{ui.base}/", viewport={"width": 1366, "height": 900})
    context.set_default_timeout(PATIENCE_MS)
    first = context.new_page()
    first.goto(ui.link)
    first.close()
    context.base = ui.base
    return context


@pytest.fixture
def page(signed_in):
    """A test fails if a script of the page throws, breaks the content security policy or loads from outside."""
    opened = signed_in.new_page()
    faults = []
    opened.on("pageerror", lambda error: faults.append(error.stack))
    opened.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    opened.on(
        "request", lambda request: request.url.startswith((signed_in.base, "data:")) or faults.append(request.url)
    )
    yield opened
    opened.close()
    assert faults == []
