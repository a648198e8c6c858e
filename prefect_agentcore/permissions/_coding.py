"""The settings of `PermissionPolicy.coding()`."""

from collections.abc import Mapping
from typing import Any

CODING: Mapping[str, Any] = {
    # Not `.env.*`, which would take in `.env.example`.
    "read_deny": (
        *(".env", ".env.local", ".env.*.local", ".env.prod*", ".env.staging"),
        *(".ssh", ".aws", ".netrc", ".pypirc", ".git-credentials", "*.pem"),
    ),
    "deny": ("Bash(sudo *)", "Edit(.git/**)"),
    "ask": ("Bash(git push *)",),
    "allow": ("Read(./**)", "Edit(./**)"),
    "routine_commands": True,
}
