"""What the person who approves a call is shown, and what becomes of a refusal."""

import json

import pytest
from pydantic import SecretStr

from prefect_agentcore import RunWaiting, pipeline, resume, step
from prefect_agentcore.pydantic_ai import PermissionGate
from tests.support.agents import agent_step, agent_with
from tests.support.openai_stub import Reply, conversation, tool_calls, tool_results
from tests.support.pipelines import command, flow_of

REFUSAL = "Permission denied. A person was asked, and refused this call."
ASKING = PermissionGate({"ask": ["run"]})
LATER_GATES = {
    "allowed": PermissionGate({"allow": ["run"]}),
    "judged": PermissionGate({}, judge=lambda system, user: '{"reason": "Harmless.", "decision": "allow"}'),
    "asked in other words": PermissionGate({}),
    "no gate": None,
}


class Work:
    """A pipeline whose agent runs scripts, behind a gate that can be changed between turns."""

    def __init__(self, **options):
        self.ran, self.gate = [], ASKING

        def run(script: str) -> str:
            self.ran.append(script)
            return "ran"

        self.flow = flow_of(
            step(
                lambda ctx: {"said": agent_with(run, gate=self.gate).run_sync("Go.").output},
                name="work",
                **options,
            )
        )

    def resume(self, answers=None):
        return resume(self.flow, "last", answers=answers)


def runs(*scripts):
    return tool_calls(*(("run", {"script": script}) for script in scripts))


def waiting(call):
    with pytest.raises(RunWaiting) as caught:
        call()
    return caught.value


@pytest.mark.slow
def test_the_terminal_shows_each_call_whole_beside_the_agents_reason(serve):
    scripts = ["if stale:\n    backup()\n    wipe()", "if stale:\n    backup()\nwipe()"]
    serve(conversation(Reply(text="I will tidy up.", calls=runs(*scripts).calls), "Done."))
    raised = waiting(Work().flow)
    for shown in (str(raised), command("show", "last").stdout):
        assert (
            "│     backup()\n       │     wipe()\n" in shown and "│     backup()\n       │ wipe()\n" in shown
        )
        assert shown.count("│ I will tidy up.") == 2
    questions = json.loads(command("show", "last", "--json").stdout)["questions"]
    assert sorted(question["call"]["arguments"]["script"] for question in questions) == sorted(scripts)


def test_a_secret_is_masked_in_all_that_is_shown_or_stored(serve, default_store):
    serve(Reply(text="I will use hunter2-key.", calls=runs("login hunter2-key").calls))

    def run(script: str) -> None: ...

    @pipeline(steps=[agent_step(agent_with(run, gate=ASKING))])
    def secretive(key: SecretStr): ...

    raised = waiting(lambda: secretive(SecretStr("hunter2-key")))
    assert 'script: "login **********"' in str(raised) and "I will use **********." in str(raised)
    assert not any("hunter2" in path.read_text() for path in default_store.rglob("*.json"))


@pytest.mark.parametrize("later", LATER_GATES.values(), ids=LATER_GATES)
def test_a_refused_call_does_not_run_once_its_rule_is_gone(serve, later):
    stub, work = serve(conversation(runs("wipe()"), "Done.")), Work()
    [question] = waiting(work.flow).run.questions
    work.gate = later
    assert work.resume({question.id: False}).status == "done"
    assert (work.ran, tool_results(stub.requests[-1])) == ([], [REFUSAL])


@pytest.mark.slow
@pytest.mark.parametrize("later", ["allowed", "no gate"])
def test_a_refused_call_that_is_made_again_waits_for_a_person_and_others_run(serve, later):
    serve(conversation(runs("wipe()"), runs("list()"), runs("wipe()"), "Done."))
    work = Work()
    [first] = waiting(work.flow).run.questions
    work.gate = LATER_GATES[later]
    [second] = waiting(lambda: work.resume({first.id: False})).run.questions
    assert work.ran == ["list()"] and "has refused it before" in second.call.reason
    work.resume({second.id: True})
    assert work.ran == ["list()", "wipe()"]


def test_new_inputs_and_no_rule_still_leave_a_refused_call_to_a_person(serve, work_folder):
    serve(conversation(runs("wipe()"), "Done."))
    (work_folder / "plan.txt").write_text("first")
    work = Work(watch=["plan.txt"])
    [first] = waiting(work.flow).run.questions
    (work_folder / "plan.txt").write_text("the second")
    work.gate = LATER_GATES["allowed"]
    [second] = waiting(lambda: work.resume({first.id: False})).run.questions
    assert work.ran == []
    work.resume({second.id: True})
    assert work.ran == ["wipe()"]
