"""Risks that the working tree has and the earlier commit did not."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from prefect_agentcore.results import Fact
from review._findings import finding
from review._git import Comparison
from review._references import Scope, scopes
from review._sources import is_test, module_name, new_code, old_code, parse

_ACCEPTED = re.compile(r"#\s*(nosec|noqa(?!:)|noqa:.*\b(S\d|BLE|T100|E722))", re.IGNORECASE)
# Every rule needs one of these words. Most files have none, and are not parsed.
_WORTH_PARSING = re.compile(
    r"except\s*:|\b(Exception|BaseException|requests|httpx|urlopen|subprocess|system|popen"
    r"|eval|exec|yaml|breakpoint|set_trace)\b"
)
_REQUESTS = re.compile(r"requests\.(Session\.)?(get|post|put|patch|delete|head|options|request)")
_SHELLS = ("os.system", "os.popen", "subprocess.getoutput", "subprocess.getstatusoutput")
_DEBUGGERS = ("breakpoint", "pdb.set_trace", "ipdb.set_trace")


@dataclass(frozen=True)
class _Risk:
    rule: str
    message: str
    path: str
    line: int
    scope: str
    code: str


def new_risks(comparison: Comparison, changes: Iterable[Fact]) -> list[Fact]:
    """A `risk` fact for each new risk in the changed files, other than tests."""
    paths = [change.name for change in changes if "problem" not in change.attrs and not is_test(change.name)]
    old, new = (
        [risk for path in paths for risk in _risks(path, code.get(path, ""), comparison)]
        for code in (old_code(comparison), new_code(comparison))
    )
    # A risk is not new if it stayed as it was, moved elsewhere, or was edited where it stands.
    identities: list[Callable[[_Risk], object]] = [
        lambda risk: (risk.rule, risk.scope, risk.code),
        lambda risk: (risk.rule, risk.code),
        lambda risk: (risk.rule, risk.scope),
    ]
    for identity in identities:
        old, new = _without(old, new, identity), _without(new, old, identity)
    return [finding("risk", risk.rule, risk.path, risk.line, risk.message) for risk in new]


def _without(risks: list[_Risk], others: list[_Risk], identity: Callable[[_Risk], object]) -> list[_Risk]:
    unpaired, left = Counter(map(identity, others)), []
    for risk in risks:
        unpaired[identity(risk)] -= 1
        if unpaired[identity(risk)] < 0:
            left.append(risk)
    return left


def _risks(path: str, text: str, comparison: Comparison) -> Iterator[_Risk]:
    tree, lines = parse(text) if _WORTH_PARSING.search(text) else None, text.split("\n")
    for scope in scopes(tree, module_name(path, comparison.paths)) if tree else []:
        for node in scope.nodes:
            if not isinstance(node, ast.Try | ast.Call):
                continue
            for place, rule, message in (
                _swallowed(node, scope) if isinstance(node, ast.Try) else _called(node, scope)
            ):
                if not any(map(_ACCEPTED.search, lines[place.lineno - 1 : place.end_lineno])):
                    code = "".join((ast.get_source_segment(text, node) or "").split())
                    yield _Risk(rule, message, path, place.lineno, scope.name, code)


_Found = Iterator[tuple[ast.ExceptHandler | ast.Call, str, str]]


def _swallowed(node: ast.Try, scope: Scope) -> _Found:
    for handler in node.handlers:
        caught = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
        broad = handler.type is None or {"Exception", "BaseException"} & set(map(scope.resolve, caught))
        if broad and all(map(_does_nothing, handler.body)):
            message = "Every exception is silently dropped. Catch the ones you expect, or log it."
            yield handler, "swallowed-exception", message


def _does_nothing(node: ast.stmt) -> bool:
    return isinstance(node, ast.Pass | ast.Continue) or (
        isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    )


def _called(call: ast.Call, scope: Scope) -> _Found:
    name = scope.resolve(call.func) or ""
    options = {keyword.arg: keyword.value for keyword in call.keywords}
    may_hide_options = None in options or any(isinstance(each, ast.Starred) for each in call.args)
    is_http = name.startswith(("requests.", "httpx."))
    first = call.args[0] if call.args else None

    waits_by_default = _REQUESTS.fullmatch(name) or (name == "urllib.request.urlopen" and len(call.args) < 3)
    if (waits_by_default and "timeout" not in options and not may_hide_options) or (
        (waits_by_default or is_http) and _is(options.get("timeout"), None)
    ):
        yield call, "no-timeout", f"`{name}()` can wait for ever. Give it a timeout."
    if is_http and _is(options.get("verify"), False):
        yield call, "unverified-tls", f"`{name}()` accepts any certificate. Remove `verify=False`."
    uses_shell = name in _SHELLS or (name.startswith("subprocess.") and _is(options.get("shell"), True))
    if uses_shell and first and _may_hold_input(first, scope):
        yield (
            call,
            "shell-injection",
            f"`{name}()` gives a shell a computed command. Pass a list of arguments.",
        )
    if name in ("eval", "exec") and first and _may_hold_input(first, scope):
        yield call, "code-injection", f"`{name}()` runs computed text as code. Parse the text instead."
    loader = scope.resolve(options.get("Loader") or (call.args[1] if call.args[1:] else None))
    if name == "yaml.unsafe_load" or (name == "yaml.load" and loader in ("yaml.Loader", "yaml.UnsafeLoader")):
        yield call, "unsafe-yaml", f"`{name}()` can run code from the document. Use `yaml.safe_load()`."
    if name in _DEBUGGERS:
        yield call, "debugger", f"`{name}()` stops the program. Remove it."


def _is(node: ast.expr | None, value: bool | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def _may_hold_input(node: ast.expr, scope: Scope) -> bool:
    """False for text made of literals, constants and quoted values."""
    pending: list[ast.AST] = [node]
    while pending:
        part = pending.pop()
        if isinstance(part, ast.Name) and not part.id.isupper():
            return True
        if not (isinstance(part, ast.Call) and scope.resolve(part.func) in ("shlex.quote", "shlex.join")):
            pending.extend(ast.iter_child_nodes(part))
    return False
