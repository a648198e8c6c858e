"""The permission policy as a Prefect block."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from prefect.blocks.core import Block

from prefect_agentcore._judges import judge_named
from prefect_agentcore.blocks._forms import DefaultsWhenCleared
from prefect_agentcore.permissions import Gate, GateMemory, Judge, PolicySettings, ToolCall, Verdict

_JSON_EXAMPLES = {
    "read_deny": '[".env", "*.pem"]',
    "deny": '["Bash(git push *)"]',
    "ask": '["Bash(git commit *)"]',
    "allow": '["Edit(src/**)"]',
    "tools": '{"run_script": {"kind": "shell", "arguments": ["script"]}}',
    "session_context": '["This is a scratch checkout."]',
}
_JSON_RULE_EXAMPLES = {
    "allow": '["$defaults", "Deploying to staging is fine."]',
    "soft_deny": '["$defaults", "Never email customers."]',
    "hard_deny": '["$defaults", "Never drop a table."]',
    "environment": '["$defaults", "git.example.com is ours."]',
}


class PermissionPolicy(DefaultsWhenCleared, PolicySettings, Block):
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
        """Shows how to write each list and mapping, since the V1 UI's form takes them only as JSON."""
        schema = super().model_json_schema(*args, **kwargs)
        for part, examples in (
            (schema, _JSON_EXAMPLES),
            (schema["definitions"]["Rules"], _JSON_RULE_EXAMPLES),
        ):
            for name, example in examples.items():
                part["properties"][name]["description"] += f" As JSON: `{example}`"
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
            transcript: What came before it: `Message`s, or OpenAI, Anthropic or pydantic-ai messages.
            cwd: The folder in which the tool would run.
            judge: A function, sync or async, from a system prompt and a user prompt to JSON with `reason`
                and `decision` ("allow" or "block"). It takes the place of `model`.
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
