"""A step that uses something of another event loop is told what to change."""

import asyncio
import threading

import httpx
import pytest

from prefect_agentcore import SharedLoopTaskRunner, open_run, step
from tests.support.openai_stub import OpenAIStub
from tests.support.pipelines import flow_of

SET_THE_RUNNER = r"Set task_runner=SharedLoopTaskRunner\(\) on the pipeline, or make it inside the step"


async def contend(lock):
    """Waiting for a lock binds it to the running loop."""
    async with lock:
        waiter = asyncio.create_task(lock.acquire())
        await asyncio.sleep(0)
    await waiter
    lock.release()


@pytest.fixture
def foreign_lock():
    asyncio.run(contend(lock := asyncio.Lock()))
    return lock


def test_a_client_that_two_steps_share_gets_advice_that_works():
    def two_steps(stub, **options):
        client = httpx.AsyncClient()

        async def post(ctx):
            await client.post(stub.url, json={"model": "stub"})

        first = step(post, name="first")
        return flow_of(first, step(post, name="second", after=first), **options)

    with OpenAIStub("Fine.") as stub:
        with pytest.raises(RuntimeError, match=SET_THE_RUNNER):
            two_steps(stub)()
        run = open_run("last")
        assert "Set task_runner=SharedLoopTaskRunner()" in run.steps["second"].reason
        assert "Set task_runner=SharedLoopTaskRunner()" in run.reason
        assert two_steps(stub, task_runner=SharedLoopTaskRunner())().status == "done"


@pytest.mark.slow
@pytest.mark.parametrize("make", [asyncio.Lock, asyncio.Semaphore])
def test_a_lock_that_parallel_steps_share_is_an_error_and_no_hang(make):
    lock = make()
    held, waited_for, refused = threading.Event(), threading.Event(), threading.Event()

    @step
    async def holder(ctx):
        async with lock:
            held.set()
            refused.wait(60)

    @step
    async def waiter(ctx):
        held.wait(60)
        asyncio.get_running_loop().call_soon(waited_for.set)
        async with lock:
            pass

    @step
    async def third(ctx):
        waited_for.wait(60)
        try:
            await lock.acquire()
        finally:
            refused.set()

    with pytest.raises(RuntimeError, match=SET_THE_RUNNER):
        flow_of(holder, waiter, third)()
    assert open_run("last").steps["waiter"].status == "done"


@pytest.mark.parametrize("wrapping", ["cause", "context", "group"])
def test_the_fault_is_found_inside_another_error(foreign_lock, wrapping):
    @step(retries=1)
    async def work(ctx):
        try:
            await contend(foreign_lock)
        except RuntimeError as error:
            if wrapping == "context":
                raise ConnectionError("x" * 5000) from None
            fault = error
        if wrapping == "group":
            raise ExceptionGroup("several", [KeyError(), fault])
        raise ConnectionError from fault

    with pytest.raises((ConnectionError, ExceptionGroup), match=SET_THE_RUNNER):
        flow_of(work)()
    assert open_run("last").steps["work"].reason.count("SharedLoopTaskRunner") == 1


def test_on_the_shared_loop_the_advice_is_not_to_set_the_runner(foreign_lock):
    @step
    async def work(ctx):
        await contend(foreign_lock)

    with pytest.raises(RuntimeError, match="Use it only in async steps, or make it inside the step"):
        flow_of(work, task_runner=SharedLoopTaskRunner())()
    assert "SharedLoopTaskRunner" not in open_run("last").steps["work"].reason


def test_a_sync_step_is_told_that_it_shares_no_loop(foreign_lock):
    work = step(lambda ctx: asyncio.run(contend(foreign_lock)), name="work")
    with pytest.raises(RuntimeError, match="A sync step shares no loop"):
        flow_of(work, task_runner=SharedLoopTaskRunner())()


def test_other_errors_get_no_advice():
    @step
    async def work(ctx):
        raise RuntimeError("it broke")

    with pytest.raises(RuntimeError):
        flow_of(work)()
    assert open_run("last").steps["work"].reason == "RuntimeError: it broke"
