import subprocess
import sys
from pathlib import Path

import pytest

HELLO = Path(__file__).parents[2] / "flows" / "hello.py"


@pytest.mark.slow
def test_hello_prints_what_its_second_step_was_told_and_leaves_no_file(prefect_server, tmp_path):
    done = subprocess.run([sys.executable, HELLO], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "`Order`" in done.stdout
    assert "total: float" in done.stdout
    assert list(tmp_path.iterdir()) == []
