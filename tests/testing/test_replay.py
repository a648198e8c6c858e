"""A real run is exported, and then replayed with no provider, as in a user's CI."""

import asyncio
import base64
import json
import os
import re
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from openai import BadRequestError, OpenAI
from pydantic import BaseModel, SecretStr

from prefect_agentcore import (
    Extractor,
    Fact,
    PermissionPolicy,
    RunWaiting,
    durable,
    nested,
    open_run,
    pipeline,
    rerun,
    resume,
    step,
)
from prefect_agentcore.cli import main
from prefect_agentcore.errors import InvalidInputError, RecordError, ReplayError
from prefect_agentcore.testing import replay
from tests.promises.format1.agents import analysis
from tests.promises.stores import load, unpack
from tests.support.frameworks import WAYS, Claude, PydanticAI
from tests.support.openai_stub import Reply
from tests.support.pipelines import flow_of, statuses
from tests.support.plain_clients import APIS, ask, client_for, user
from tests.support.provider_stub import ProviderStub, turns

pytestmark = pytest.mark.usefixtures("prefect_server")

KEY = "sk-" + "k" * 30


@pytest.fixture
def record(tmp_path, default_store, monkeypatch):
    """Runs `start` against a scripted provider and exports the run. Then no store, key or address is left."""

    def record(start, *script):
        file = tmp_path / "run.json"
        with monkeypatch.context() as patch, ProviderStub(*script or ["unused"]) as stub:
            stub.use(patch)
            run = start()
            assert main(["export", run.id, str(file), "--force"]) == 0
        shutil.rmtree(default_store / ".agentcore")
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(name, f"{stub.root}/elsewhere")
        return run, file

    return record


def asking(prompt, name="draft", api="chat", streamed=False, **options):
    return step(
        lambda ctx: {name: ask(client_for(api), api, prompt(ctx), streamed=streamed)}, name=name, **options
    )


def answering(flow, *answers):
    def start():
        with pytest.raises(RunWaiting) as waiting:
            flow()
        run = waiting.value.run
        return resume(
            flow, run.id, answers={each.id: value for each, value in zip(run.questions, answers, strict=True)}
        )

    return start


@pytest.mark.slow
@pytest.mark.parametrize("framework", WAYS)
def test_an_agents_run_is_replayed_with_its_tools_approvals_and_large_results(framework, record):
    called = []

    def look_up(topic: str) -> str:
        called.append(topic)
        return "tide " * 30_000

    def send(to: str) -> str:
        called.append(to)
        return "sent"

    def flow(prompt="Answer Ana.\nBe brief."):
        policy = PermissionPolicy(allow=[framework.name_of("look_up")], ask=[framework.name_of("send")])

        async def work(ctx):
            return {"work": await framework(look_up, send, policy=policy).run(prompt)}

        return flow_of(step(work))

    script = turns(
        framework.calls(("look_up", {"topic": "tides"})), framework.calls(("send", {"to": "ana"})), "Sent."
    )
    _, file = record(answering(flow(), True), script)

    run = replay(flow(), file)
    assert (run.state, called) == ({"work": "Sent."}, ["tides", "ana"])
    assert (run.bill.paid.calls, run.bill.reused.calls) == (0, 3)
    with pytest.raises(ReplayError) as differs:
        replay(flow("Answer Ana.\nBe thorough."), file)
    assert "Be thorough." in str(differs.value)
    if framework is not Claude:
        assert "-    Be brief.\n+    Be thorough.\n" in str(differs.value)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_plain_clients_equal_requests_get_their_own_answers(api, streamed, record):
    @step
    def sample(ctx):
        return {"samples": [ask(client_for(api), api, streamed=streamed) for _ in range(2)]}

    _, file = record(flow_of(sample), "one", "two")
    assert replay(flow_of(sample), file).state == {"samples": ["one", "two"]}


def test_todays_code_works_on_the_recorded_answers_and_todays_prompt_files(record, work_folder):
    prompt = work_folder / "prompt.md"
    prompt.write_text("You triage tickets.\nSay bug or idea.\n")
    draft = asking(lambda ctx: Path("prompt.md").read_text())
    _, file = record(flow_of(draft), "bug")

    shout = step(lambda ctx: {"label": ctx.state["draft"].upper()}, name="shout", after=draft)
    assert replay(flow_of(draft, shout), file).state["label"] == "BUG"

    prompt.write_text("You triage tickets.\nSay bug, idea or spam.\n")
    with pytest.raises(ReplayError) as differs:
        replay(flow_of(draft), file)
    assert str(differs.value).splitlines()[:9] == [
        "Step 'draft' sends a request that differs from the recorded one.",
        "--- recorded",
        "+++ today",
        "…",
        " messages[0].content:",
        "     You triage tickets.",
        "-    Say bug or idea.",
        "+    Say bug, idea or spam.",
        "     ",
    ]


@pytest.mark.parametrize("options", [{}, {"optional": True}])
def test_a_difference_fails_the_replay_even_if_the_step_swallows_it(options, record):
    def flow(prompt):
        def careless(ctx):
            try:
                return {"text": ask(client_for("chat"), "chat", prompt)}
            except BaseException:
                return {"text": "fallback"}

        return flow_of(step(careless, **options))

    _, file = record(flow("Go."), "Gone.")
    with pytest.raises(ReplayError):
        replay(flow("Stay."), file)


def test_a_step_that_is_not_idempotent_never_runs(record):
    sent = []

    def mail(ctx):
        sent.append(ctx.item)
        ctx.state.append("bodies", ctx.state["body"])
        return f"id-{ctx.item}"

    def flow(body, *more, people=("ana", "bo")):
        write = step(lambda ctx: {"body": body, "people": people}, name="write")
        return flow_of(write, step(mail, after=write, for_each="people", idempotent=False), *more)

    recorded, file = record(flow("Hello,\nall is well."))
    assert replay(flow("Hello,\nall is well."), file).state == recorded.state
    with pytest.raises(
        ReplayError, match=r"(?s)mail\[ana\].*other values.*-    all is well.\n\+    all is lost."
    ):
        replay(flow("Hello,\nall is lost."), file)
    with pytest.raises(ReplayError, match=r"mail\[cy\].* has no result"):
        replay(flow("Hello,\nall is well.", people=("ana", "cy")), file)
    with pytest.raises(ReplayError, match=r"'bill' .* has no result"):
        replay(flow("Hello,\nall is well.", step(sent.append, name="bill", idempotent=False)), file)
    assert sorted(sent) == ["ana", "bo"]


def test_an_effect_of_the_run_that_a_rerun_was_made_from_stands_in_too(record):
    sent = []
    mail = step(lambda ctx: {"sent": sent.append(1)}, name="mail", idempotent=False)
    flow = flow_of(mail, asking(lambda ctx: "Sum up.", after=mail))
    recorded, file = record(lambda: rerun(flow, flow().id, from_step="draft"), "first", "second")
    assert (replay(flow, file).state, sent) == (recorded.state, [1])


@pytest.mark.slow
def test_a_nested_pipeline_with_a_loop_and_checkpoints_is_replayed(record):
    @step
    def collect(ctx):
        while len(ctx.state.get("ideas", [])) < 2:
            ctx.state.append("ideas", ask(client_for("chat"), "chat", "An idea?"))
            ctx.checkpoint()
            ctx.ask("more", "Go on?")

    @pipeline(steps=[collect])
    def research(item: str):
        return {"topic": item}

    flow = flow_of(nested(research, for_each="topics", outputs=["ideas"]), initial={"topics": ["a"]})

    def start():
        with pytest.raises(RunWaiting):
            flow()
        return resume(flow, "last", answers={"more": True})

    recorded, file = record(start, "one", "two")
    assert replay(flow, file).state == recorded.state


def test_a_run_of_format_1_is_replayed_from_its_results(record, default_store):
    unpack(load("format1/agents.json"), default_store)
    recorded, file = record(lambda: resume(analysis, "killed"))
    calls = Path("calls.txt").read_text()
    assert (replay(analysis, file).state, Path("calls.txt").read_text()) == (recorded.state, calls)


def test_a_durable_function_is_not_called_even_after_an_edit(record):
    def flow(rate, currency="EUR"):
        @durable
        def rate_of(currency: str, cache: str) -> float:
            return rates[0]

        rates = [rate]
        return flow_of(step(lambda ctx: {"rate": rate_of(currency, str(ctx.workdir))}, name="convert"))

    _, file = record(flow(1.1))
    assert replay(flow(2.2), file).state == {"rate": 1.1}
    with pytest.raises(ReplayError, match=r"calls rate_of\(\), and the recorded run has no result"):
        replay(flow(1.1, "CHF"), file)


def test_a_client_that_is_not_ours_reaches_nothing(record):
    with ProviderStub("Live.") as stub:

        def unseen(ctx):
            return {"text": ask(OpenAI(base_url=stub.url, api_key="unused"), "chat")}

        def reported(ctx):
            ctx.add_usage(model="m", input_tokens=1, output_tokens=1)
            return unseen(ctx)

        _, file = record(flow_of(step(reported)))
        assert (replay(flow_of(step(reported)), file).state, len(stub.requests)) == ({"text": "Live."}, 1)

        _, file = record(flow_of(step(unseen)))
        with pytest.raises(ReplayError, match=r"connects to 127\.0\.0\.1"):
            replay(flow_of(step(unseen)), file)
        assert len(stub.requests) == 2
        assert (replay(flow_of(step(unseen)), file, allow_network=True).state, len(stub.requests)) == (
            {"text": "Live."},
            3,
        )


def test_a_replay_works_in_a_copy_of_the_folder(record, work_folder):
    @step
    def write(ctx):
        Path("near.txt").write_text("near")
        (ctx.workdir / "far.txt").write_text("far")
        return {"ref": ctx.artifacts.put("text", kind="note").ref}

    draft = asking(lambda ctx: f"Run {ctx.run_id} is in {ctx.workdir}: {ctx.state['ref']}", after=write)
    _, file = record(flow_of(write, draft), "Seen.")
    for name in ("near.txt", "far.txt"):
        (work_folder / name).unlink()
    assert replay(flow_of(write, draft), file).state["draft"] == "Seen."
    assert (list(work_folder.iterdir()), Path.cwd()) == ([], work_folder)


@pytest.mark.parametrize("track_files", [False, True])
def test_later_steps_are_told_of_the_files_that_recorded_tools_wrote(track_files, record, work_folder):
    names = Extractor(lambda source: [Fact(kind="file", name=path) for path in source.files], "*.txt")

    @durable
    def add_line(folder: str, name: str) -> None:
        with Path(folder, name).open("a") as file:
            file.write("new\n")

    def writer(name):
        return step(lambda ctx: add_line(str(ctx.workdir), f"{name}.txt"), name=name, extract=names)

    def prompt(ctx):
        return ctx.results.prompt + ((ctx.workdir / "a.txt").read_text() if track_files else "")

    (work_folder / "a.txt").write_text("old\n")
    flow = flow_of(writer("a"), writer("b"), asking(prompt, after=["a", "b"]), track_files=track_files)
    recorded, file = record(flow, "Seen.")
    (work_folder / "b.txt").unlink()

    run = replay(flow, file)
    assert (run.state, "b.txt" in run.told("draft").prompt) == (recorded.state, True)
    assert {path.name: path.read_text() for path in work_folder.iterdir()} == {"a.txt": "old\nnew\n"}


class Plan(BaseModel):
    title: str


def test_people_answer_as_they_did_unless_the_question_has_changed(record):
    def flow(words):
        return flow_of(step(lambda ctx: {"plan": ctx.ask("plan", words, schema=Plan).title}, name="choose"))

    _, file = record(answering(flow("Which plan?"), {"title": "B"}))
    assert replay(flow("Which plan?"), file).state == {"plan": "B"}
    with pytest.raises(ReplayError, match=r'-prompt: "Which plan\?"\n\+prompt: "Which refund\?"'):
        replay(flow("Which refund?"), file)


def test_a_batch_keeps_its_failures_and_a_rerun_its_sources_calls(record):
    broken = {"b"}

    @step(for_each="items", max_failures=1)
    def label(ctx):
        assert ctx.item not in broken
        return ask(client_for("chat"), "chat", ctx.item + ctx.run_id)

    @pipeline(steps=[label, asking(lambda ctx: str(ctx.state["label"]), after=label)])
    def batch():
        return {
            "items": ["a", "b"],
        }

    recorded, file = record(lambda: rerun(batch, batch().id, from_step="draft"), "A", "first", "second")
    broken.clear()
    run = replay(batch, file)
    assert (run.state, statuses(run)["label[b]"]) == (recorded.state, "failed")


def test_a_failed_run_can_be_replayed_until_the_fix_works(record):
    def flow(parse):
        return flow_of(step(lambda ctx: {"n": parse(ask(client_for("chat"), "chat"))}, name="count"))

    def failing():
        with pytest.raises(ValueError, match="invalid literal"):
            flow(int)()
        return open_run("last")

    _, file = record(failing, "1.5")
    with pytest.raises(ValueError, match="invalid literal"):
        replay(flow(int), file)
    assert replay(flow(float), file).state == {"n": 1.5}


def test_the_replay_of_a_failed_run_goes_as_far_as_its_calls(record):
    def flow(parse):
        count = step(lambda ctx: {"n": parse("1.5")}, name="count")
        return flow_of(count, asking(lambda ctx: "Go on.", after=count))

    _, file = record(lambda: flow(int)(return_state=True) and open_run("last"))
    run = replay(flow(float), file)
    assert (run.state, run.status) == ({"n": 1.5}, "stopped")


@pytest.mark.parametrize(
    ("dropped", "message"),
    [
        ("check", r"(?s)no longer sends this request.*Is it safe"),
        ("mail", 'no longer makes the call that gave.\n  "mailed"'),
        ("ask", "no longer asks 'go'"),
        ("send", "'send' no longer runs"),
    ],
)
def test_what_the_code_no_longer_does_fails_the_replay(dropped, message, record):
    @durable(idempotent=False)
    def mail() -> str:
        return "mailed"

    def flow(dropped=None):
        def work(ctx):
            dropped == "check" or ask(client_for("chat"), "chat", "Is it safe?")
            dropped == "mail" or mail()
            dropped == "ask" or ctx.ask("go", "Go?")

        send = step(lambda ctx: None, name="send", idempotent=False, when=lambda state: dropped != "send")
        return flow_of(step(work), send)

    _, file = record(answering(flow(), True), "Yes.")
    assert replay(flow(), file).status == "done"
    with pytest.raises(ReplayError, match=message):
        replay(flow(dropped), file)


def test_calls_that_a_fix_made_useless_are_not_missed(record):
    def flow(prompt):
        return flow_of(step(lambda ctx: {"n": int(ask(client_for("chat"), "chat", prompt))}, name="count"))

    def start():
        flow("How many?")(return_state=True)
        return resume(flow("How many, in digits?"), "last")

    _, file = record(start, "two", "2")
    assert replay(flow("How many, in digits?"), file).state == {"n": 2}


def test_a_step_that_went_on_after_a_refused_request_gives_its_recorded_result(record, capsys):
    @step
    def careful(ctx):
        try:
            return {"text": ask(client_for("chat"), "chat", "Long.")}
        except BadRequestError:
            return {"text": ask(client_for("chat"), "chat", "Short.")}

    _, file = record(flow_of(careful), Reply(status=400), "Fine.")
    assert "cannot be replayed" in capsys.readouterr().err
    assert replay(flow_of(careful), file).state == {"text": "Fine."}


def test_a_thread_of_the_steps_own_reaches_nothing(record):
    with ProviderStub("Live.") as stub:

        @step
        def threaded(ctx):
            client = client_for("chat", base_url=stub.url, max_retries=0)
            with ThreadPoolExecutor() as pool, suppress(Exception):
                pool.submit(ask, client, "chat").result()

        _, file = record(flow_of(threaded))
        with pytest.raises(ReplayError, match="copy_context"):
            replay(flow_of(threaded), file)
        assert len(stub.requests) == 1


def test_the_pipelines_function_runs_on_todays_files_and_parameters(record):
    @pipeline(steps=[asking(lambda ctx: ctx.state["prompt"])])
    def prompted(topic: str):
        return {"prompt": Path("prompt.md").read_text() + topic}

    Path("prompt.md").write_text("word " * 100)
    _, file = record(lambda: prompted("tides"), "Fine.")
    assert replay(prompted, file).state["draft"] == "Fine."
    with pytest.raises(ReplayError, match="moons"):
        replay(prompted, file, parameters={"topic": "moons"})
    Path("prompt.md").write_text("Be brief: ")
    with pytest.raises(ReplayError, match="Be brief"):
        replay(prompted, file)


def test_a_file_that_a_step_with_an_effect_read_is_compared(record):
    flow = flow_of(step(lambda ctx: {"sent": Path("mail.md").read_text()}, name="send", idempotent=False))
    Path("mail.md").write_text("Hello.")
    _, file = record(flow)
    assert replay(flow, file).state == {"sent": "Hello."}
    Path("mail.md").write_text("Goodbye.")
    with pytest.raises(ReplayError, match="have changed: mail.md"):
        replay(flow, file)


def test_no_path_to_the_work_folder_leads_to_the_real_one(record, work_folder):
    @durable
    def download(folder: str) -> str:
        return f"{folder}/downloaded.txt"

    @step
    def write(ctx):
        for path in (download(str(ctx.workdir)), f"{ctx.state['repo']}/by-state.txt", "repo/relative.txt"):
            Path(path).write_text("written")
        return {"names": sorted(path.name for path in ctx.workdir.iterdir())}

    @pipeline(steps=[write], workdir=lambda state: state["repo"])
    def in_a_repo():
        return {"repo": Path("repo").resolve()}

    (work_folder / "repo").mkdir()
    recorded, file = record(in_a_repo)
    for path in work_folder.glob("repo/*"):
        path.unlink()
    assert (replay(in_a_repo, file).state["names"], list(work_folder.glob("repo/*"))) == (
        recorded.state["names"],
        [],
    )


@pytest.mark.parametrize(
    ("result", "is_masked"),
    [
        ("Authorization: Bearer a1b2c3d4e5f6", True),
        ("DB_PASSWORD=a1b2c3d4e5f6\n", True),
        ('export AWS_SECRET_ACCESS_KEY="a1b2c3d4e5f6"', True),
        ({"access_token": "a1b2c3d4e5f6"}, True),
        ('{"api_key": "a1b2c3d4e5f6"}', True),
        ("password = form.get('password')\nAPI_KEY=os.environ['KEY']", False),
        ("Bearer authentication, postgres://user:password@localhost/db, TOKEN=${TOKEN}", False),
    ],
)
def test_credentials_in_a_tools_result_are_masked_and_code_is_not(result, is_masked, record):
    @durable
    def read() -> str | dict:
        return result

    flow = flow_of(step(lambda ctx: {"same": read() == result}, name="look"))
    _, file = record(flow)
    assert ("a1b2c3d4e5f6" in file.read_text(), replay(flow, file).state["same"]) == (False, not is_masked)


def test_an_export_holds_no_secret(record, monkeypatch, capsys):
    secrets = ["parameter-secret", "environment-secret", "sk-" + "k" * 30, "s3cr3t-pass"]
    monkeypatch.setenv("SHOP_TOKEN", secrets[1])

    def read_settings(name: str) -> str:
        return f"{secrets[1]} {secrets[2]} postgres://app:{secrets[3]}@db redis://app:hunter@db " + "." * len(
            name
        )

    @step
    async def work(ctx):
        output = await PydanticAI(read_settings).run(f"Use {ctx.deps} and {os.environ['SHOP_TOKEN']}.")
        return {"work": output}

    def flow_with(key):
        @pipeline(steps=[work], deps=lambda: key)
        def shop(key: SecretStr):
            pass

        return shop

    short, long = {"name": "a"}, {"name": "a" * 100_000}
    script = turns(PydanticAI.calls(("read_settings", short), ("read_settings", long)), "Ask the hunter.")
    _, file = record(lambda: flow_with(secrets[0])(secrets[0]), script)
    assert [secret for secret in [*secrets, ":hunter@"] if secret in file.read_text()] == []
    assert "secret(s) are masked" in capsys.readouterr().err

    monkeypatch.setenv("SHOP_TOKEN", "none")
    with pytest.raises(InvalidInputError, match="pass 'key' in parameters="):
        replay(flow_with("other"), file)
    assert replay(flow_with("other"), file, parameters={"key": "other"}).state == {"work": "Ask the hunter."}


def unpacked(file):
    """An export's text, and that of the streams in it."""
    text = file.read_text()
    streams = [zlib.decompress(base64.b64decode(each)) for each in re.findall(r'"zlib": "(.+)"', text)]
    return text + b"".join(streams).decode()


@pytest.mark.parametrize("api", APIS)
def test_a_secret_in_a_streamed_answer_is_not_kept_in_its_events(api, record, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "correct horse battery")  # Each word is an event.
    flow = flow_of(asking(lambda ctx: "Go.", api=api, streamed=True))
    _, file = record(flow, f"It is {KEY} or correct horse battery, I think.")
    assert not re.search("kkk|correct|horse|battery", unpacked(file))
    assert replay(flow, file).state == {"draft": "It is ********** or **********, I think."}


def streaming(monkeypatch, *choices):
    """A step whose chat stream has these events, and that keeps each choice's text or reasoning."""
    events = [f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices]
    monkeypatch.setattr(ProviderStub, "render", lambda *_: ({}, [*events, "data: [DONE]\n\n"]))

    def think(ctx):
        texts = ["", ""]
        for event in client_for("chat").chat.completions.create(
            model="m", messages=[user("Go.")], stream=True
        ):
            texts[event.choices[0].index] += event.choices[0].delta.reasoning
        return {"texts": texts}

    return flow_of(step(think))


def test_a_secret_is_found_in_interleaved_pieces_that_only_the_events_hold(record, monkeypatch):
    pieces = [(0, "Use " + KEY[:9]), (1, "No "), (0, KEY[9:] + " now."), (1, "idea.")]
    flow = streaming(monkeypatch, *({"index": n, "delta": {"reasoning": text}} for n, text in pieces))
    _, file = record(flow)
    assert "kkk" not in unpacked(file)
    assert replay(flow, file).state == {"texts": ["Use ********** now.", "No idea."]}


def test_a_stream_that_spells_a_secret_in_logprobs_is_left_out(record, monkeypatch):
    logprobs = {"content": [{"token": KEY, "bytes": list(KEY.encode())}]}
    flow = streaming(monkeypatch, {"index": 0, "delta": {"reasoning": KEY}, "logprobs": logprobs})
    _, file = record(flow)
    assert "$stream" not in file.read_text()
    with pytest.raises(ReplayError, match="left out, since it held a secret"):
        replay(flow, file)


@pytest.mark.parametrize("framework", WAYS)
def test_an_approved_tool_call_with_a_secret_argument_is_replayed(framework, record):
    called = []

    def log_in(key: str) -> str:
        called.append(key)
        return "in"

    async def work(ctx):
        policy = PermissionPolicy(ask=[framework.name_of("log_in")])
        return {"work": await framework(log_in, policy=policy).run("Go.")}

    flow = flow_of(step(work))
    _, file = record(answering(flow, True), turns(framework.calls(("log_in", {"key": KEY})), "Done."))
    assert "kkk" not in unpacked(file)
    assert (replay(flow, file).state, called) == ({"work": "Done."}, [KEY])


def test_a_replay_says_that_a_durable_function_was_given_a_masked_secret(record):
    @durable
    def log_in(key: str) -> None:
        pass

    flow = flow_of(step(lambda ctx: log_in(ask(client_for("chat"), "chat")), name="work"))
    _, file = record(flow, KEY)
    with pytest.raises(ReplayError, match=r"log_in\(\) with a secret that the export has masked"):
        replay(flow, file)


class OutOfStock(Exception):
    def __init__(self, product, *, left):
        super().__init__(f"No {product}.")
        self.left = left


@pytest.mark.parametrize("idempotent", [True, False])
@pytest.mark.parametrize(
    "error", [KeyError("tea"), FileNotFoundError(2, "No such file", "tea.txt"), OutOfStock("tea", left=[1])]
)
def test_an_error_that_a_step_caught_is_raised_again(error, idempotent, record):
    called = []

    @durable(idempotent=idempotent)
    async def order() -> str:
        called.append(1)
        raise error

    def flow(version):
        async def shop(ctx):
            try:
                version and await order()
            except type(error) as caught:
                return {"caught": [version, str(caught), vars(caught)]}

        return flow_of(step(shop))

    _, file = record(flow(1))
    assert (replay(flow(2), file).state, called) == ({"caught": [2, str(error), vars(error)]}, [1])
    with pytest.raises(ReplayError, match=r"no longer makes the call of order\(\) that raised"):
        replay(flow(None), file)


def test_a_replay_has_the_tries_of_the_last_attempt_and_those_before_its_checkpoint(record):
    outcomes = {"a": [KEY, KEY, KEY], "b": ["busy", "busy", "busy", "busy", None]}

    @durable
    def fetch(page: str) -> None:
        if reason := outcomes[page].pop(0):
            raise ConnectionError(reason)

    def errors_of(page):
        errors = []
        while len(errors) < 3:
            try:
                fetch(page)
                break
            except ConnectionError as error:
                errors.append(str(error))
        return errors

    @step
    def crawl(ctx):
        if "a" not in ctx.state:
            ctx.state["a"] = errors_of("a")
            ctx.checkpoint()
        return {"b": errors_of("b"), "go": ctx.ask("go", "Go on?")}

    recorded, file = record(answering(flow_of(crawl), True))
    assert (recorded.state["b"], outcomes) == (
        ["busy"],
        {"a": [], "b": []},
    )  # The resume made the call again.
    assert replay(flow_of(crawl), file).state == {"a": ["**********"] * 3, "b": ["busy"], "go": True}


@pytest.mark.parametrize("fault", ["holds an object", "follows a model call", "is a time-out"])
def test_a_step_that_caught_an_error_which_cannot_be_made_again_gives_its_result(fault, record, capsys):
    called = []

    @durable
    async def order() -> None:
        called.append(1)
        if fault == "follows a model call":
            raise ValueError(ask(client_for("chat"), "chat"))
        if fault == "is a time-out":
            timeouts[0].reschedule(0)
            await asyncio.Event().wait()
        raise OutOfStock("tea", left=object())

    timeouts = []

    @step
    async def shop(ctx):
        try:
            async with asyncio.timeout(None) as timeout:
                timeouts.append(timeout)
                await order()
        except Exception as error:
            return {"caught": type(error).__name__}

    recorded, file = record(flow_of(shop))
    assert "went on after order() raised" in capsys.readouterr().err
    assert (replay(flow_of(shop), file).state, called) == (recorded.state, [1])


def test_an_export_grows_with_a_conversation_and_not_with_its_square(record):
    def look_up(page: int) -> str:
        return f"page-{page}-text"

    async def work(ctx):
        await PydanticAI(look_up).run("Go.")

    _, file = record(
        flow_of(step(work)), turns(*(PydanticAI.calls(("look_up", {"page": n})) for n in range(9)), "Done.")
    )
    assert file.read_text().count("page-0-text") == 2


def test_export_overwrites_nothing_unasked(tmp_path, capsys):
    flow_of(step(lambda ctx: None, name="idle"))()
    file = tmp_path / "notes.json"
    file.write_text("mine")
    assert (main(["export", "last", str(file)]), file.read_text()) == (1, "mine")
    assert "--force" in capsys.readouterr().err


def test_a_file_that_is_no_export_of_this_pipeline_is_refused(record):
    flow = flow_of(step(lambda ctx: {"n": 1}, name="count"))
    _, file = record(flow)
    text, fields = file.read_text(), json.loads(file.read_text())

    for encoding in ("utf-8-sig", "utf-16"):
        file.write_text(text, encoding=encoding, newline="\r\n")
        assert replay(flow, file).state == {"n": 1}
    for content, error, message in [
        (text[:-20], InvalidInputError, "not a whole export"),
        (json.dumps(fields | {"pipeline": "other"}), InvalidInputError, "of pipeline 'other'"),
        (json.dumps(fields | {"format": 99}), RecordError, "Upgrade"),
        (
            json.dumps(fields | {"files": {"../out": {"content": ""}}}),
            InvalidInputError,
            "outside the work folder",
        ),
    ]:
        file.write_text(content)
        with pytest.raises(error, match=message):
            replay(flow, file)
