"""A fault of the store, the server or the machine is not the step's, and nothing is paid for meanwhile."""

import asyncio
import errno
import itertools
import multiprocessing
import os
import shutil
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import httpx
import pytest
from prefect.client.orchestration import SyncPrefectClient
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.task_runners import ProcessPoolTaskRunner, ThreadPoolTaskRunner
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from prefect_agentcore import nested, open_run, resume, step
from prefect_agentcore.errors import RunRefusedError, StorageError
from prefect_agentcore.pydantic_ai import StepSupport
from prefect_agentcore.runs import _journal
from tests.support.outages import HOLD_SECONDS, Outage
from tests.support.pipelines import Switch, flow_of, python, statuses, write_script
from tests.support.servers import free_port


@pytest.fixture
def outage(monkeypatch):
    return Outage(monkeypatch)


def ask_a_server_that_is_away():
    address = f"http://127.0.0.1:{free_port()}/api"
    with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}), SyncPrefectClient(address) as client:
        client.hello()


def fill_the_disk():
    with open("/dev/full", "w") as file:
        file.write("x")


def run_out_of_handles_inside_an_sdk():
    try:
        raise OSError(errno.EMFILE, "Too many open files")
    except OSError as error:
        raise ExceptionGroup("all connections failed", [httpx.ConnectError("no socket")]) from error


def meet_a_dead_store():
    raise StorageError("The store is away.", operation="read")


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", [ask_a_server_that_is_away, fill_the_disk, run_out_of_handles_inside_an_sdk, meet_a_dead_store]
)
@pytest.mark.parametrize("place", ["step", "item", "nested step", "wiring"])
def test_optional_excuses_no_fault_from_outside(fault, place):
    switch = Switch()

    def work(ctx):
        if switch.broken:
            fault()
        return {"verdict": "unsafe"}

    fine = step(lambda ctx: {"verdict": "unsafe"}, name="fine")
    optional = {
        "step": lambda: step(work, optional=True),
        "item": lambda: step(work, for_each="items", optional=True),
        "nested step": lambda: nested(flow_of(step(work)), name="inner", outputs=["verdict"], optional=True),
        "wiring": lambda: nested(flow_of(fine), name="inner", outputs=work, optional=True),
    }[place]()
    flow = flow_of(optional, initial={"items": [1]})

    assert flow(return_state=True).is_failed()
    run = open_run("last")
    assert (run.status, run.reason.startswith("The store, the server or the machine failed.")) == (
        "stopped",
        True,
    )
    switch.broken = False
    assert "unsafe" in str(resume(flow, run.id).state)


def test_a_service_of_the_steps_own_that_is_away_is_its_failure():
    run = flow_of(
        step(lambda ctx: httpx.get(f"http://127.0.0.1:{free_port()}"), name="fetch", optional=True)
    )()
    assert (run.status, run.steps["fetch"].status) == ("done", "failed")


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
def test_an_answer_is_held_through_an_outage_that_uses_up_no_time_out_or_retry(is_async, outage, monkeypatch):
    monkeypatch.setenv(HOLD_SECONDS, "60")
    asked = []

    async def answer(messages, info):
        asked.append(1)
        outage.begin(4)
        return ModelResponse([TextPart("a finding")])

    agent = Agent(FunctionModel(answer), capabilities=[StepSupport()])

    def review(ctx):
        return {"finding": agent.run_sync("a.py").output}

    async def review_async(ctx):
        return {"finding": (await agent.run("a.py")).output}

    run = flow_of(step(review_async if is_async else review, optional=True, timeout_seconds=3))()
    assert (run.state, len(asked), run.bill.paid.calls) == ({"finding": "a finding"}, 1, 1)


@pytest.mark.slow
@pytest.mark.parametrize(("seconds", "hold", "first_ending"), [(1.5, 60, "Completed"), (600, 0.5, "Failed")])
def test_no_item_starts_while_records_cannot_be_written(seconds, hold, first_ending, outage, monkeypatch):
    monkeypatch.setenv(HOLD_SECONDS, str(hold))
    ran = []

    @step(for_each="items", concurrency=3, optional=True)
    def work(ctx):
        ran.append(ctx.item)
        if ctx.item == 4 and ran.count(4) == 1:
            outage.begin(seconds)
        return ctx.item

    flow = flow_of(work, initial={"items": list(range(20))})
    assert flow(return_state=True).name == first_ending
    outage.end()
    assert resume(flow, "last").state["work"] == list(range(20))
    assert len(ran) - 20 <= (0 if first_ending == "Completed" else 3)


@pytest.mark.slow
def test_no_model_call_starts_after_one_could_not_be_recorded_even_if_the_step_swallows_errors(outage):
    asked = []

    async def answer(messages, info):
        asked.append(1)
        outage.begin()
        return ModelResponse([ToolCallPart("look", {})])

    agent = Agent(FunctionModel(answer), capabilities=[StepSupport()])
    agent.tool_plain(lambda: "nothing", name="look")

    @step(retries=2)
    async def stubborn(ctx):
        for number in range(5):
            try:
                await agent.run(f"try {number}")
            except BaseException:
                continue

    with pytest.raises(StorageError):
        flow_of(stubborn)()
    assert len(asked) == 1


def test_a_process_that_has_lost_the_run_starts_nothing_more(default_store, monkeypatch):
    monkeypatch.setattr(_journal, "_TRUST_SECONDS", 0)
    ran = []

    @step(for_each="items", concurrency=2, optional=True)
    def work(ctx):
        ran.append(ctx.item)
        if ctx.item == 2:
            (claim,) = default_store.rglob("*claim*")
            claim.with_name(claim.name.replace("1", "2")).write_bytes(claim.read_bytes())

    with pytest.raises(RunRefusedError, match="taken over"):
        flow_of(work, initial={"items": list(range(30))})()
    assert len(ran) <= 5


def test_an_owner_that_wakes_after_its_run_was_pruned_writes_nothing(default_store, monkeypatch):
    monkeypatch.setattr(_journal, "_PRUNABLE_SECONDS", 0)
    runs = default_store / ".agentcore" / "runs"

    with pytest.raises(RunRefusedError, match="taken over"):
        flow_of(step(lambda ctx: shutil.rmtree(runs), name="frozen"), results=False)()
    assert not runs.exists()


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["None", "ProcessPoolTaskRunner(1)"])
def test_a_failure_that_follows_a_stop_request_is_not_excused(runner, tmp_path):
    script = write_script(
        tmp_path / "stopped.py",
        f"""
        import os, signal, sys, time
        from prefect.task_runners import ProcessPoolTaskRunner
        from prefect_agentcore import pipeline, resume, step

        @step(optional=True)
        def build(ctx):
            if not os.path.exists("asked"):
                open("asked", "w").close()
                os.kill(ctx.state["pid"], signal.SIGINT)
                time.sleep(2)
                raise RuntimeError("the compiler was interrupted too")
            return {{"built": True}}

        @pipeline(steps=[build], task_runner={runner})
        def builds(pid: int):
            return {{"pid": pid}}

        if __name__ == "__main__":
            signal.signal(signal.SIGINT, signal.default_int_handler)
            print(builds(os.getpid(), return_state=True).name, resume(builds, "last").state.get("built"))
        """,
    )
    assert python(script, cwd=tmp_path).stdout.split() == ["Stopped", "True"]


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
def test_a_pipelines_time_out_ends_a_hung_step_and_leaves_it_unfinished(is_async):
    switch = Switch()

    def hung(ctx):
        time.sleep(600 * switch.broken)

    async def hung_async(ctx):
        await asyncio.sleep(600 * switch.broken)

    stuck = step(hung_async if is_async else hung, name="hung", optional=True, retries=3)
    flow = flow_of(stuck, step(lambda ctx: {"ok": 1}, name="sibling"), timeout_seconds=3)

    assert flow(return_state=True).name == "TimedOut"
    run = open_run("last")
    assert (run.status, run.reason) == ("stopped", "It used up its timeout_seconds.")
    switch.broken = False
    assert statuses(resume(flow.with_options(timeout_seconds=90), run.id)) == {
        "hung": "done",
        "sibling": "restored",
    }


@pytest.mark.slow
def test_a_worker_that_is_killed_leaves_its_optional_step_unfinished(tmp_path):
    @step(optional=True)
    def hungry(ctx):
        if not (tmp_path / "fed").exists():
            (tmp_path / "fed").touch()
            os.kill(os.getpid(), 9)
        return {"fed": True}

    flow = flow_of(hungry, task_runner=ProcessPoolTaskRunner(1))
    flow(return_state=True)
    assert open_run("last").status == "stopped"
    assert resume(flow, "last").state == {"fed": True}


@pytest.mark.slow
def test_a_wide_fan_out_waits_for_file_handles(tmp_path):
    script = write_script(
        tmp_path / "wide.py",
        """
        import asyncio, resource
        from prefect_agentcore import pipeline, step

        @step(for_each="items", concurrency=100, optional=True)
        async def work(ctx):
            await asyncio.sleep(2)
            return ctx.item

        @pipeline(steps=[work])
        def wide():
            return {"items": list(range(100))}

        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        print(len(wide().state["work"]))
        """,
    )
    ended = python(script)
    assert (ended.stdout.strip(), ended.stderr.count("SharedLoopTaskRunner")) == ("100", 1)


@pytest.mark.slow
def test_a_step_that_uses_up_the_file_handles_stops_the_run_and_does_not_hang(tmp_path):
    script = write_script(
        tmp_path / "leaky.py",
        """
        import resource, threading
        from prefect_agentcore import open_run, pipeline, step

        files = []

        @step(optional=True)
        async def leak(ctx):
            threading.Timer(2, files.clear).start()
            while True:
                files.append(open(__file__))

        @pipeline(steps=[leak])
        def leaky():
            pass

        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        leaky(return_state=True)
        print(open_run("last").status, open_run("last").reason)
        """,
    )
    printed = python(script, env={HOLD_SECONDS: "30"}).stdout
    assert (printed.split()[0], "Too many open files" in printed) == ("stopped", True)


@pytest.mark.slow
def test_a_second_ctrl_c_does_not_free_a_run_whose_step_still_runs(tmp_path):
    script = write_script(
        tmp_path / "twice.py",
        """
        import os, signal, time
        from prefect_agentcore import open_run, pipeline, step

        @step
        def work(ctx):
            for _ in "ab":
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(1.5)
            print(open_run("last").status)
            return {"kept": True}

        @pipeline(steps=[work])
        def interrupted():
            pass

        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupted()
        """,
    )
    assert python(script).stdout.strip() == "running"
    assert open_run("last").state == {"kept": True}


def crash_a_pool(ctx):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(os._exit, 1).result()


def ask_for_too_much_memory(ctx):
    bytearray(2**60)


@pytest.mark.parametrize("body", [crash_a_pool, ask_for_too_much_memory])
def test_what_a_step_brings_on_itself_is_its_failure(body):
    run = flow_of(step(body, name="greedy", optional=True))()
    assert (run.status, run.steps["greedy"].status) == ("done", "failed")


@pytest.mark.slow
def test_a_flow_retry_waits_for_the_subprocess_that_a_time_out_left_behind(tmp_path):
    log, attempts = tmp_path / "log", itertools.count(1)

    @step
    def build(ctx):
        number = next(attempts)
        subprocess.run(["sh", "-c", f"sleep {6 if number == 1 else 0}; echo {number} >> '{log}'"], check=True)

    assert flow_of(build, timeout_seconds=3, retries=3)().status == "done"
    assert log.read_text().split() == ["1", "2"]


def test_under_a_pipelines_time_out_sync_items_share_threads():
    threads = set()
    work = step(
        lambda ctx: threads.add(threading.current_thread()), name="work", for_each="items", concurrency=2
    )
    flow_of(
        work, initial={"items": list(range(20))}, timeout_seconds=600, task_runner=ThreadPoolTaskRunner(2)
    )()
    assert len(threads) <= 2


@pytest.mark.slow
def test_a_non_idempotent_step_that_the_time_out_cut_off_is_unknown():
    async def pay(ctx):
        await asyncio.sleep(600)

    flow = flow_of(step(pay, idempotent=False), timeout_seconds=3)
    flow(return_state=True)
    assert statuses(open_run("last")) == {"pay": "unknown"}
    with pytest.raises(RunRefusedError, match="was interrupted"):
        resume(flow, "last")
