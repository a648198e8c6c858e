import shutil

import pytest
from hypothesis import given, strategies as st

from prefect_agentcore.runs import Claim, Folder, Part, StepRecord, owning
from prefect_agentcore.runs._tables import TableJoiner, TableSplitter
from prefect_agentcore.storage import LocalBucket

FILES = {f"src/module_{number}.py": f"{number:024x}" for number in range(5000)}
tables = st.dictionaries(st.text(), st.text(max_size=4), max_size=60)


def record(item="a", **fields):
    return StepRecord(step=(Part("review", item=item),), status="done", **fields)


@given(tables, tables, tables)
def test_a_record_comes_back_whole(watched, opened, uses):
    whole = record(watched=watched, opened=opened, uses=uses)
    stored, parts = TableSplitter().split(whole)
    assert TableJoiner(lambda names: [parts[name] for name in names]).join(stored) == whole


@pytest.fixture
def journal(tmp_path):
    folder = Folder(LocalBucket(tmp_path), "run")
    with owning(folder, Claim(flow_run_id="run", flow_run_name="run", at=0, cwd="."), None) as owner:
        yield owner


def test_records_that_differ_in_one_file_share_the_rest(journal, tmp_path):
    records = [record(str(n), watched=FILES | {"src/module_7.py": str(n)}) for n in range(10)]
    sizes = []
    for number, each in enumerate(records):
        journal.record(f"00001-{number:07d}", each)
        sizes.append(sum(path.stat().st_size for path in tmp_path.rglob("*.json")))
    assert sizes[1] - sizes[0] < sizes[0] / 3
    assert [journal.folder.trails()[each.step].current for each in records] == records


def test_a_table_that_has_lost_a_part_says_so(journal, tmp_path):
    journal.record("00001-0000001", record(watched=FILES))
    shutil.rmtree(tmp_path / ".agentcore/runs/run/digests")
    (trail,) = journal.folder.trails().values()
    assert (list(trail.current.tables), trail.current.watched) == (["watched"], {})
