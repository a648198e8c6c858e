"""Short ways to write a call and a judge."""

import json

from prefect_agentcore.permissions import ToolCall

ALLOW = json.dumps({"reason": "Ordinary work.", "decision": "allow"})
BLOCK = json.dumps({"reason": "It destroys data.", "decision": "block"})


def reply(decision, *, consequential=False, reason="It looks so."):
    return json.dumps({"reason": reason, "decision": decision, "consequential": consequential})


def bash(command):
    return ToolCall(tool="Bash", arguments={"command": command})


class ScriptedJudge:
    """Gives its replies in turn, then the last for ever. An exception is raised instead."""

    def __init__(self, *replies):
        self.replies = replies
        self.prompts = []

    def __call__(self, system, user):
        self.prompts.append((system, user))
        reply = self.replies[min(len(self.prompts), len(self.replies)) - 1]
        if isinstance(reply, Exception):
            raise reply
        return reply

    @property
    def shown(self):
        return self.prompts[-1][1]
