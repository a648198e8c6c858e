"""Agents that format 1 left halfway must finish in every later version, with nothing repeated."""

from pathlib import Path

import pytest

from prefect_agentcore import RunWaiting, open_run, resume
from tests.promises.format1.agents import analysis, refunds
from tests.promises.stores import load, unpack

REST_OF_THE_ANALYSIS = ["analyst 3", "read_log 2", "analyst 4", "read_log 3", "analyst 5"]


@pytest.fixture(autouse=True)
def unpacked(prefect_server, default_store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unpack(load("format1/agents.json"), default_store)


def new_calls():
    return Path("calls.txt").read_text().splitlines()


def test_a_run_killed_between_calls_makes_only_the_rest():
    run = resume(analysis, "killed")
    assert (run.state["finding"], run.steps["survey"].status) == ("Nothing is wrong.", "restored")
    assert new_calls() == REST_OF_THE_ANALYSIS
    assert (run.bill.paid.calls, run.bill.reused.calls) == (8, 5)


@pytest.mark.parametrize("call", ["analyst 3", "analyst 4", "read_log 3", "analyst 5"])
def test_it_does_so_over_two_resumes(call):
    Path("trouble.txt").write_text(f"fail before {call}")
    with pytest.raises(ConnectionError):
        resume(analysis, "killed")
    Path("trouble.txt").unlink()
    assert resume(analysis, "killed").state["finding"] == "Nothing is wrong."
    assert new_calls() == REST_OF_THE_ANALYSIS


def test_its_requests_are_whole_in_both_formats():
    requests = resume(analysis, "killed").told("analyse").requests
    assert [len(request["messages"]) for request in requests] == [
        1,
        1,
        1,
        3,
        1,
        5,
        5,
        7,
        9,
    ]  # One was cut off.
    assert requests[-1]["messages"][:3] == requests[3]["messages"]


def test_a_waiting_run_asks_nothing_anew_and_finishes_over_two_resumes():
    [asked] = open_run("waiting").questions
    with pytest.raises(RunWaiting) as unanswered:
        resume(refunds, "waiting")
    assert unanswered.value.run.questions == (asked,)

    with pytest.raises(RunWaiting) as waiting:
        resume(refunds, "waiting", answers={asked.id: True})
    [third] = waiting.value.run.questions
    assert '"order": 3' in third.prompt

    run = resume(refunds, "waiting", answers={third.id: True})
    assert run.state["outcome"] == "All are refunded."
    assert new_calls() == ["refund 2", "clerk 3", "refund 3", "clerk 4"]


def test_a_refusal_of_the_stored_question_holds():
    [asked] = open_run("waiting").questions
    with pytest.raises(RunWaiting) as waiting:
        resume(refunds, "waiting", answers={asked.id: False})
    resume(refunds, "waiting", answers={waiting.value.run.questions[0].id: True})
    assert new_calls() == ["clerk 3", "refund 3", "clerk 4"]
