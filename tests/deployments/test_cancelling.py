import pytest

from prefect_agentcore import open_run
from tests.support.deployments import PATIENCE, cancel, reaches, retry, start
from tests.support.pipelines import eventually, statuses

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("pipeline", ["service", "async-service"])
def test_a_cancelled_run_stops_after_the_running_step_and_retry_finishes_it(home, pipeline):
    home.hold("build")
    run_id = start(f"{pipeline}/shared")
    eventually(lambda: home.process_of("build"), PATIENCE)
    log = home.path.with_suffix(".log")
    earlier = len(log.read_text())
    cancel(run_id)
    eventually(lambda: "Stopping once the running steps" in log.read_text()[earlier:])
    home.let_go("build")
    reaches(run_id, "Cancelled")
    run = open_run(run_id, home.store)
    assert (run.status, run.reason) == ("stopped", "It was cancelled.")
    assert statuses(run) == {"design": "done", "build": "done", "ship": "pending"}

    retry(run_id)
    reaches(run_id, "Completed")
    assert home.calls() == ["design", "build", "ship"]
