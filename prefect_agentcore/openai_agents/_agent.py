"""A copy of an agent that is joined to whichever step runs it."""

from __future__ import annotations

import copy
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, Tool, ToolSearchTool

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore.agents import AgentGate, Policy, current_step
from prefect_agentcore.openai_agents._model import RecordedModel
from prefect_agentcore.openai_agents._run_config import note_run_config
from prefect_agentcore.openai_agents._tools import RUN_BY_THE_PROVIDER, own_tools, supported_tool
from prefect_agentcore.permissions import Judge

_Agent = TypeVar("_Agent", bound=Agent[Any])


def with_support(
    agent: _Agent,
    policy: Policy | None = None,
    *,
    cwd: str | Path | None = None,
    judge: Judge | None = None,
    delegated: bool | None = None,
    fresh_on_retry: bool = False,
) -> _Agent:
    """A copy that is told what earlier steps produced, and whose calls are replayed, billed and gated.

    The agents that it hands off to get the same. Outside a step it only gates.

    Args:
        agent: It is left as it is.
        policy: A `PermissionPolicy` for every tool call. On `ask` the run waits for a person.
        cwd: The folder against which the tools resolve relative paths. By default the step's work folder.
        judge: Takes the place of the policy's model.
        delegated: Whether another agent wrote this one's prompt, which then has no user authority.
            By default, whether it runs inside a tool or a durable function.
        fresh_on_retry: Whether to ask the model anew after an attempt that raised, as when the step rejected
            an answer. Calls are still replayed after a kill, a cap or a question.
    """
    if not isinstance(agent, Agent):
        raise InvalidInputError(f"with_support() takes an Agent of the OpenAI Agents SDK, not {agent!r}.")
    gate = AgentGate(policy, cwd, judge, delegated)
    if policy is not None and _has_a_policy(agent):
        raise InvalidInputError(f"Agent {agent.name!r} has a policy already. Put all the rules in one.")
    return _Team(gate, fresh_on_retry).member(agent)


@dataclass
class _Team:
    """An agent and those that it can hand off to, each copied once, since they may hand back."""

    gate: AgentGate
    fresh_on_retry: bool
    copies: list[tuple[Agent[Any], Agent[Any]]] = field(default_factory=list)

    def member(self, agent: _Agent) -> _Agent:
        if isinstance(agent, _Supported) and (self.gate.policy is None or _has_a_policy(agent)):
            return agent
        for original, supported in self.copies:
            if original is agent:
                return cast(_Agent, supported)
        supported = copy.copy(agent)
        # A class of its own, because `clone` keeps the class and drops any other attribute.
        bases = (type(agent),) if isinstance(agent, _Supported) else (_Supported, type(agent))
        supported.__class__ = type(type(agent).__name__, bases, {"team": self})
        supported.model, supported.handoffs = agent.model, list(agent.handoffs)
        self.copies.append((agent, supported))
        return supported

    def handoff(self, target: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(target, Agent):
            return self.member(target)
        if isinstance(target.on_invoke_handoff, _Handover) and target.on_invoke_handoff.team is self:
            return target
        supported = copy.copy(target)
        supported.on_invoke_handoff = _Handover(self, target)
        # A stored `RunState` finds its agent through this.
        if target._agent_ref and isinstance(agent := target._agent_ref(), Agent):
            supported._agent_ref = weakref.ref(self.member(agent))
        return supported


@dataclass(frozen=True)
class _Handover:
    team: _Team
    original: Handoff[Any, Any]

    async def __call__(self, context: RunContextWrapper[Any], arguments: str) -> Any:
        return self.team.member(await self.original.on_invoke_handoff(context, arguments))


class _Supported(Agent[Any]):
    """What `with_support` adds to an agent's class. It also covers what is assigned or appended later."""

    team: _Team

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "model":
            model = value.wrapped if isinstance(value, RecordedModel) else value
            value = RecordedModel(model, fresh_on_retry=self.team.fresh_on_retry)
        super().__setattr__(name, value)

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if name == "handoffs" and isinstance(value, list):
            value[:] = [self.team.handoff(target) for target in value]
        return value

    def _uses_implicit_model_settings(self) -> bool:
        """The SDK would drop the defaults that go with a model's name, now that the model is an object."""
        return False

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        """The SDK calls this before each request. Only here are an MCP server's tools at hand."""
        config = note_run_config()
        step, gate = current_step.get(), self.team.gate
        if step and config.model is not None:
            raise InvalidInputError(
                f"RunConfig(model=...) takes the place of the model of agent {self.name!r}, so its calls "
                "would be neither replayed nor billed. Set the model on the agent."
            )
        tools = await super().get_all_tools(run_context)
        if step is None and gate.policy is None:
            return tools
        for tool in tools:
            _refuse_if_out_of_reach(tool, gate)
        supported = [
            supported_tool(tool, gate, is_final=self._may_end_with(tool.name))
            if isinstance(tool, FunctionTool)
            else tool
            for tool in tools
        ]
        if step:
            supported += [tool for tool in own_tools(step, tools) if not self._may_end_with(tool.name)]
        return supported

    def _may_end_with(self, tool: str) -> bool:
        """Whether the tool's result may be the agent's output."""
        behavior = self.tool_use_behavior
        if isinstance(behavior, dict):
            return tool in behavior["stop_at_tool_names"]
        return behavior != "run_llm_again"


def _has_a_policy(agent: Agent[Any]) -> bool:
    return isinstance(agent, _Supported) and agent.team.gate.policy is not None


def _refuse_if_out_of_reach(tool: Tool, gate: AgentGate) -> None:
    if isinstance(tool, FunctionTool):
        inner = tool._agent_instance
        if inner is not None and not isinstance(inner, _Supported):
            raise InvalidInputError(
                f"The tool {tool.name!r} runs an agent whose calls would be neither gated nor billed. "
                "Make it with with_support(agent, policy).as_tool(...)."
            )
    elif isinstance(tool, RUN_BY_THE_PROVIDER):
        if gate.policy is not None:
            raise InvalidInputError(
                f"The tool {tool.name!r} is the provider's own, so the policy cannot be asked about it. "
                "Give it to an agent that has no policy."
            )
    elif not isinstance(tool, ToolSearchTool):  # That one only finds the other tools.
        raise InvalidInputError(
            f"The calls of a {type(tool).__name__} can be neither gated nor replayed. "
            f"Write {tool.name!r} as a function tool."
        )
