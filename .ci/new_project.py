"""In the project that `init` wrote: `run` says what to set, and with a scripted model it does its job."""

import os
import subprocess
import sys
from pathlib import Path

# For this process alone. The commands below must import the installed package.
sys.path.append(str(Path(__file__).parents[1]))

from tests.support.openai_stub import tool_calls
from tests.support.provider_stub import ProviderStub, turns


def expect(exit_code: int, message: str, *arguments: str) -> None:
    command = [Path(sys.executable).with_name("prefect-agentcore"), *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == exit_code, done.stderr
    assert message in done.stderr, done.stderr
    assert "Traceback" not in done.stderr and "| INFO" not in done.stderr, done.stderr


expect(1, "Set the `OPENAI_API_KEY`", "run", "pipeline.py:support")
with ProviderStub(turns(tool_calls(("look_up_order", {"order": 1001})), "It is on its way.")) as stub:
    os.environ.update(stub.env)
    expect(3, "Send this reply?", "run", "pipeline.py:support")
    expect(0, "send: done", "answer", "last", "send", "yes")
assert [path.read_text() for path in Path("outbox").iterdir()] == ["It is on its way."]
assert len(stub.requests) == 2
print("The new project says what to set, and runs to its end.")
