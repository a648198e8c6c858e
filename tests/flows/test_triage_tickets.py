"""The batch example, with the real OpenAI client and a scripted server."""

import json

import pytest
from triage_tickets import triage_tickets

from prefect_agentcore import open_run, resume
from prefect_agentcore.errors import InvalidInputError, StepFailedError
from tests.flows.examples import run_example
from tests.support.openai_stub import OpenAIStub, Reply


def label(request):
    text = request["messages"][-1]["content"]
    if "garbled" in text:
        return "Sorry?"
    return json.dumps({"queue": "billing" if "charged" in text else "other", "urgent": "twice" in text})


def tickets(folder, texts):
    lines = (json.dumps({"id": number, "text": text}) for number, text in enumerate(texts))
    (folder / "tickets.jsonl").write_bytes(("\ufeff" + "\r\n".join(lines) + "\r\n\r\n").encode())
    return str(folder / "tickets.jsonl")


def one_night(folder, texts, stub):
    """The queues that `run` prints last, and its stderr."""
    parameters = {"file": tickets(folder, texts), "model": "gpt-4o-mini"}
    done = run_example("triage_tickets", parameters, env=stub.env, cwd=folder)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.partition("\nqueues:\n")[2]), done.stderr


@pytest.mark.slow
def test_the_next_night_pays_only_for_what_is_new_or_had_failed(prefect_server, tmp_path, monkeypatch):
    texts = ["I was charged.", "I was charged twice.", "garbled", *(f"Hello {n}" for n in range(17))]
    with OpenAIStub(label) as stub:
        queues, errors = one_night(tmp_path, texts, stub)
        assert queues == {"billing": [1, 0], "other": [*range(3, 20)]}
        assert "1 of its 20 items failed: 2." in errors
        assert len(stub.requests) == 21

        texts[2] = "Now it is clear."
        queues, _ = one_night(tmp_path, [*texts, "New."], stub)
        assert queues["other"] == [*range(2, 21)]
        assert len(stub.requests) == 23


def test_an_outage_of_the_provider_fails_the_run_and_a_resume_ends_it(prefect_server, tmp_path, monkeypatch):
    with OpenAIStub(Reply(status=400)) as stub:
        stub.use(monkeypatch)
        with pytest.raises(StepFailedError, match="more have failed than the 0"):
            triage_tickets(tickets(tmp_path, ["One.", "Two."]), "gpt-4o-mini")
        assert "queues" not in open_run("last").state
        stub.script = [label]
        assert resume(triage_tickets, "last").state["queues"] == {"other": [0, 1]}


def test_without_a_key_no_run_starts(prefect_server, tmp_path):
    with pytest.raises(InvalidInputError, match="Set OPENAI_API_KEY"):
        triage_tickets(tickets(tmp_path, ["One."]), "gpt-4o-mini")
