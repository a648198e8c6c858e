"""Many processes, many objects, and a process that is killed."""

import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from tests.support.buckets import new_store

# Forked, because starting eight interpreters for each back end would take most of the suite's time.
FORK = multiprocessing.get_context("fork")


def put_several(box, writer):
    return {box.put([writer, number], kind="k").ref: [writer, number] for number in range(5)}


@pytest.mark.slow
def test_eight_processes_putting_at_once_lose_nothing(store):
    box = store.scope(tenant="acme")
    with ProcessPoolExecutor(8, mp_context=FORK) as pool:
        written = {
            ref: data for puts in pool.map(put_several, [box] * 8, range(8)) for ref, data in puts.items()
        }
    assert len(written) == 40
    assert {ticket.ref: box.get(ticket).data for ticket in box.list().tickets} == written


def test_sigkill_during_a_put_leaves_nothing_readable(store):
    def chunks():
        yield bytes(9 * 2**20)
        os.kill(os.getpid(), signal.SIGKILL)

    box = store.scope(tenant="acme")
    writer = FORK.Process(target=lambda: box.put_stream(chunks(), size=10 * 2**20, kind="k"))
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert list(store._open_bucket().keys("acme/")) == []
    assert box.list().tickets == []


@pytest.mark.slow
@pytest.mark.parametrize(("back_end", "count"), [("local", 20_050), ("moto", 1_050), ("minio", 1_050)])
def test_the_pages_of_a_large_scope_are_complete(back_end, count, tmp_path):
    """S3 lists 1,000 keys at a time. tests/storage/test_requests.py takes both adapters past 20,000."""
    box = new_store(back_end, tmp_path).scope()
    with ThreadPoolExecutor(4) as pool:
        refs = set(pool.map(lambda number: box.put(number, kind="k").ref, range(count)))
    listed, cursor = [], None
    while cursor or not listed:
        page = box.list(count // 3, cursor)
        listed, cursor = listed + page.tickets, page.cursor
    assert sorted(ticket.ref for ticket in listed) == sorted(refs)
