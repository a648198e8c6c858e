"""The permission policy as a Prefect block."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from prefect.blocks.core import Block

from prefect_agentcore._judges import judge_named
from prefect_agentcore.blocks._forms import DefaultsWhenCleared
from prefect_agentcore.blocks._loading import ExplainsBadDocuments
from prefect_agentcore.permissions import Gate, GateMemory, Judge, PolicySettings, ToolCall, Verdict

# The form shows these as plain text, and people copy them. So an example comes last, with no mark around it.
_HINTS = {
    "read_deny": "Add an item for each name, such as: .env",
    "deny": "Add an item for each pattern, such as: Bash(git push *)",
    "ask": "Add an item for each pattern, such as: Bash(git commit *)",
    "allow": "Add an item for each pattern, such as: Edit(src/**)",
    "tools": 'Write JSON, such as: {"run_script": {"kind": "shell", "arguments": ["script"]}}',
    "session_context": "Add an item for each fact, such as: This is a scratch checkout.",
}
_PROSE_HINT = "Add an item for each rule. Yours replace the default rules, unless one item is just: $defaults"


class PermissionPolicy(DefaultsWhenCleared, ExplainsBadDocuments, PolicySettings, Block):
    """Decides which of an agent's tool calls may run: by patterns first, then by a model.

    Example:
        ```python
        from prefect_agentcore import PermissionPolicy
        from prefect_agentcore.permissions import ToolCall

        policy = PermissionPolicy.load("BLOCK_NAME")
        verdict = policy.check(ToolCall(tool="Bash", arguments={"command": "cat .env"}))
        ```
    """

    _block_type_name = "Permission Policy"
    _block_type_slug = "permission-policy"

    @classmethod
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Says how to fill in each list and mapping in the UI's form."""
        schema = super().model_json_schema(*args, **kwargs)
        for name, hint in _HINTS.items():
            schema["properties"][name]["description"] += f" {hint}"
        for section in schema["definitions"]["Rules"]["properties"].values():
            section["description"] += f" {_PROSE_HINT}"
        return schema

    def check(
        self,
        call: ToolCall | Mapping[str, Any],
        transcript: Iterable[object] = (),
        *,
        cwd: str | Path = ".",
        judge: Judge | None = None,
        delegated: bool = False,
        memory: GateMemory | None = None,
    ) -> Verdict:
        """Decide whether a call may run. Nothing is run, and no failure of the model allows it.

        Args:
            call: The pending call.
            transcript: What came before it: `Message`s, or the messages of any SDK that we read.
            cwd: The folder in which the tool would run.
            judge: A function, sync or async, from a system prompt and a user prompt to JSON with `reason`,
                `decision` ("allow", "ask" or "block") and perhaps `consequential`. It takes the place of
                `model`.
            delegated: Another agent started this run, so nothing in it has the user's authority.
            memory: The run's count of blocks and its approvals. Without it, the gate never escalates.
        """
        return Gate(self, judge_named, judge, cwd, delegated, memory).check(call, transcript)

    async def acheck(
        self,
        call: ToolCall | Mapping[str, Any],
        transcript: Iterable[object] = (),
        *,
        cwd: str | Path = ".",
        judge: Judge | None = None,
        delegated: bool = False,
        memory: GateMemory | None = None,
    ) -> Verdict:
        """The async form of `check`."""
        return await Gate(self, judge_named, judge, cwd, delegated, memory).acheck(call, transcript)
