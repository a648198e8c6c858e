"""Whether the files fit together. A model wrote them, so they are parsed and never run."""

import ast
import builtins
import re
import symtable
import sys
from collections.abc import Iterator
from pathlib import Path

MODELS, API, DOCS = FILES = ("models.py", "api.py", "README.md")

_MODULE_NAMES = {*dir(builtins), "__file__"}


def find_problems(folder: Path) -> list[str]:
    """What is wrong, in words that an agent can act on."""
    texts = {name: _text(folder / name) for name in FILES}
    problems = [f"{name} is missing or empty." for name, text in texts.items() if not text.strip()]
    for name in (MODELS, API):
        try:
            compile(texts[name], name, "exec", dont_inherit=True)  # Finds more than the parser alone.
        except SyntaxError as error:
            problems.append(f"{name}, line {error.lineno or 1}: {error.msg}.")
        except (ValueError, RecursionError, MemoryError):
            problems.append(f"{name} cannot be parsed.")
    return problems or list(dict.fromkeys(_mismatches(texts)))


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""


def _mismatches(texts: dict[str, str]) -> Iterator[str]:
    trees = {name: ast.parse(texts[name]) for name in (MODELS, API)}
    scopes = {name: symtable.symtable(texts[name], name, "exec") for name in trees}
    for name, tree in trees.items():
        yield from _bad_imports(name, tree, _defined(scopes[MODELS]))
        for unknown in sorted(_globals_used(scopes[name]) - _defined(scopes[name]) - _MODULE_NAMES):
            yield f"{name} uses {unknown}, which it neither defines nor imports."
    if not any(_imports_models(node) for node in ast.walk(trees[API])):
        yield f"{API} needs `from models import ...` for the models that it serves."
    if not any(isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) for node in ast.walk(trees[API])):
        yield f"{API} defines no function."
    classes = [node.name for node in trees[MODELS].body if isinstance(node, ast.ClassDef)]
    if not classes:
        yield f"{MODELS} defines no class."
    for model in classes:
        if not model.startswith("_") and not re.search(rf"\b{model}\b", texts[DOCS]):
            yield f"{DOCS} does not describe {model}."


def _bad_imports(file: str, tree: ast.Module, models: set[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        place, names = f"{file}, line {node.lineno}", [alias.name for alias in node.names]
        if "*" in names:
            yield f"{place}: import each name, not *."
        elif file == API and _imports_models(node):
            yield from (f"{place}: {MODELS} has no {name}." for name in names if name not in models)
        else:
            modules = names if isinstance(node, ast.Import) else ["." * node.level + (node.module or "")]
            for module in modules:
                if module.partition(".")[0] not in sys.stdlib_module_names:
                    yield f"{place}: use the standard library or `from models import ...`, not {module}."


def _imports_models(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module, node.level) == ("models", 0)


def _defined(module: symtable.SymbolTable) -> set[str]:
    return {each.get_name() for each in module.get_symbols() if each.is_assigned() or each.is_imported()}


def _globals_used(scope: symtable.SymbolTable) -> set[str]:
    own = {each.get_name() for each in scope.get_symbols() if each.is_global() and each.is_referenced()}
    return own.union(*map(_globals_used, scope.get_children()))
