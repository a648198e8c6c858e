import shutil

import pytest

from tests.support.deployments import prefect

OFF_THE_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 120_000


@pytest.fixture(scope="session")
def chromium():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no Chromium on PATH.")
    return path


@pytest.fixture(scope="session")
def registered(chromium, prefect_server):
    prefect("block", "register", "-m", "prefect_agentcore.blocks")


@pytest.fixture
def page(chromium, prefect_server, tmp_path):
    """A browser tab that reaches only our Prefect server. What it showed last is saved in `tmp_path`."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFF_THE_NETWORK)
        context = browser.new_context(
            base_url=f"{prefect_server}/v2/",
            viewport={"width": 1400, "height": 1100},
            service_workers="block",
        )
        context.set_default_timeout(PATIENCE_MS)
        context.route(lambda url: not url.startswith(f"{prefect_server}/"), lambda route: route.abort())
        page = context.new_page()
        yield page
        page.screenshot(path=tmp_path / "page.png")
        browser.close()


@pytest.fixture
def quick_updates(monkeypatch):
    monkeypatch.setattr("prefect_agentcore.ui._publisher._PAUSE_SECONDS", 0.1)
