import pytest

import prefect_agentcore
from prefect_agentcore import open_run
from tests.support.deployments import PATIENCE, form, frozen, prefect, reaches, start, submit
from tests.support.pipelines import command, eventually, flow_run

pytestmark = pytest.mark.slow


def answer(home, run_id, name, value):
    done = command("answer", run_id, name, value, "--store", home.store)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_parallel_questions_suspend_a_run_and_are_answered_one_by_one(home, shared_worker):
    _, worker = shared_worker
    run_id = start("rollout/shared")
    assert set(form(run_id)) == {"release[eu]:go", "release[us]:go", "headline", "headline:empty"}
    eventually(lambda: not worker.children())
    assert (open_run(run_id, home.store).status, flow_run(run_id).state.name) == ("waiting", "Suspended")

    with frozen(worker):
        submit(run_id, {"release[us]:go": "yes"})
        contradicted = command("answer", run_id, "release[us]:go", "no", "--store", home.store)
    assert (contradicted.returncode, "has just been answered" in contradicted.stderr) == (1, True)
    assert set(form(run_id)) == {"go", "headline", "headline:empty"}
    assert home.calls() == ["design", "release-us"]

    # The second answer arrives while the first one's step is running.
    home.hold("release-eu")
    assert "deployment will continue" in answer(home, run_id, "go", "yes")
    eventually(lambda: home.process_of("release-eu"), PATIENCE)
    answer(home, run_id, "headline", "Now in <two> regions")
    home.let_go("release-eu")

    eventually(lambda: flow_run(run_id).state.name != "Running", PATIENCE)
    assert flow_run(run_id).state.name != "Suspended"
    reaches(run_id, "Completed")
    state = open_run(run_id, home.store).state
    assert (state["release"], state["headline"]) == ([True, True], "Now in <two> regions")
    assert home.calls() == ["design", "release-us", "release-eu"]


def test_answers_from_python_wake_the_deployment(home, shared_worker):
    run_id = start("rollout/shared")
    form(run_id)
    answers = {"release[eu]:go": True, "release[us]:go": False, "headline": "Hello"}
    assert prefect_agentcore.answer(run_id, answers, store=home.store).questions == ()
    reaches(run_id, "Completed")
    assert open_run(run_id, home.store).state["release"] == [True, False]


def test_resuming_a_suspended_run_by_hand_takes_it_from_its_deployment(home):
    run_id = start("rollout/shared")
    form(run_id)
    resumed = command("resume", run_id, "--store", home.store)
    assert resumed.returncode == 3, resumed.stderr
    state = flow_run(run_id).state
    assert (state.name, state.message.startswith("Continued by flow run")) == ("Cancelled", True)


def test_an_answer_does_not_run_a_cancelled_run(home):
    run_id = start("rollout/shared")
    form(run_id)
    prefect("flow-run", "cancel", run_id)
    refused = command("answer", run_id, "headline", "Hello", "--store", home.store)
    assert (refused.returncode, "was cancelled, so nothing was run" in refused.stderr) == (1, True)
    run = open_run(run_id, home.store)
    assert (run.status, run.steps["announce"].status) == ("stopped", "waiting")
