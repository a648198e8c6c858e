import textwrap

import pytest

from prefect_agentcore.results import ExtractInput
from prefect_agentcore.results._globs import find_files


@pytest.fixture
def warned():
    return []


@pytest.fixture
def extract(tmp_path, warned):
    """Write files, then call an extractor as the ledger does. Gives the facts."""

    def run(extractor, contents, *, changed=(), workdir=tmp_path):
        for path, content in contents.items():
            (workdir / path).parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
            (workdir / path).write_bytes(data)
        files = sorted({*find_files(workdir, extractor.scope), *contents, *changed})
        return extractor.extract(
            ExtractInput(workdir=workdir, files=files, changed=changed, warn=warned.append)
        )

    return run
