import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.deployments import new_pool, prefect, worker


class Home:
    """The home of a machine that runs the pipelines of shop.py."""

    def __init__(self, path):
        path.mkdir()
        self.path = path
        self.store = path / ".prefect" / "agentcore"

    def _lines(self):
        file = self.path / "calls"
        return [line.split() for line in file.read_text().splitlines()] if file.exists() else []

    def calls(self):
        return [label for label, _ in self._lines()]

    def process_of(self, label):
        return next((int(pid) for name, pid in self._lines() if name == label), None)

    def hold(self, label):
        (self.path / f"hold-{label}").touch()

    def let_go(self, label):
        (self.path / f"hold-{label}").unlink()

    def forget(self):
        for file in [*self.path.glob("calls"), *self.path.glob("hold-*")]:
            file.unlink()


@pytest.fixture(scope="session")
def project(prefect_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(Path(__file__).with_name("shop.py"), folder)
    return folder


@pytest.fixture
def new_home(tmp_path):
    return lambda name: Home(tmp_path / name)


@pytest.fixture(scope="session")
def shared_worker(project, tmp_path_factory):
    """A process worker for every pipeline of shop.py, each deployed by `prefect deploy` as `shared`."""
    pool = new_pool()
    deployments = [
        {"name": "shared", "entrypoint": f"shop.py:{name}", "work_pool": {"name": pool}}
        for name in ("service", "async_service", "nested_service", "rollout")
    ]
    (project / "prefect.yaml").write_text(yaml.safe_dump({"deployments": deployments}))
    prefect("deploy", "--all", cwd=project)
    home = Home(tmp_path_factory.mktemp("worker") / "home")
    with worker(pool, home.path) as process:
        yield home, process


@pytest.fixture
def home(shared_worker):
    """The shared worker's home, with no calls in it."""
    home, _ = shared_worker
    home.forget()
    return home
