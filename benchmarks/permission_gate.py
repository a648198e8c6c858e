"""What a verdict costs without a model, and whether a long transcript slows the window.

python benchmarks/permission_gate.py
"""

import tempfile
import time
import timeit
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from prefect_agentcore import PermissionPolicy
from prefect_agentcore.permissions import Message, ToolCall, render_window

ROUNDS, CALLS = 15, 100
COMMANDS = [
    "pytest -q tests",
    "cd src && git diff --stat HEAD~1 | head -n 20 && pytest -q > /dev/null 2>&1",
    "cat src/../.env",
    "grep -rn needle src",
]


def best_seconds(work: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """CPU time for one call in the best round. Rounds are interleaved, so that load affects all alike."""
    rounds = [
        {name: timeit.timeit(call, timer=time.process_time, number=CALLS) for name, call in work.items()}
        for _ in range(ROUNDS)
    ]
    return {name: min(times[name] for times in rounds) / CALLS for name in work}


def hundred_rules() -> PermissionPolicy:
    """The rules that match come last."""
    used = ["pytest", "cd", "git diff", "head", "grep", "cat"]
    return PermissionPolicy(
        read_deny=[*(f"*.key{n}" for n in range(19)), ".env"],
        deny=[*(f"Read(**/private{n}/**)" for n in range(15)), *(f"Bash(drop{n} *)" for n in range(15))],
        ask=[f"Bash(deploy{n} *)" for n in range(10)],
        allow=[*(f"Bash(tool{n} *)" for n in range(33)), *(f"Bash({c} *)" for c in used), "Read(src/**)"],
    )


def time_verdicts(folder: Path) -> None:
    (folder / "src").mkdir()
    for number in range(20):
        (folder / "src" / f"module{number}.py").touch()
    policy = hundred_rules()
    calls = {command: ToolCall("Bash", {"command": command}) for command in COMMANDS}
    calls["Read src/module1.py"] = ToolCall("Read", {"file_path": "src/module1.py"})
    checks = {name: partial(policy.check, call, cwd=folder) for name, call in calls.items()}
    first = timeit.timeit(checks[COMMANDS[0]], timer=time.process_time, number=1)
    print(
        f"A verdict under 100 rules (target: under 1 ms). The first compiles them, in {first * 1e3:.0f} ms."
    )
    for name, seconds in best_seconds(checks).items():
        print(f"  {seconds * 1e3:.3f} ms  {checks[name]().source:10}  {name}")


def time_windows() -> None:
    message = Message("tool", "A line of output.\n" * 50)
    times = best_seconds({f"{n:,}": partial(render_window, [message] * n) for n in (40, 10_000, 1_000_000)})
    print("The window (target: no slower as the transcript grows)")
    for length, seconds in times.items():
        print(f"  {seconds * 1e3:.3f} ms  {seconds / times['40']:.2f}x  {length} entries")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_verdicts(Path(scratch))
    time_windows()
