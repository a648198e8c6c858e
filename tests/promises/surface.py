"""The public surface as lines of text. `python -m tests.promises.surface` adds what is new to the list.

A line is one thing that a program may rely on, so a line that disappears is a break.
"""

import sys
from pathlib import Path

import griffe

import prefect_agentcore
from prefect_agentcore.cli._app import build_app

RELEASED = Path(__file__).with_name("surface.txt")
PACKAGE = Path(prefect_agentcore.__file__).parent
_POSITIONAL = (griffe.ParameterKind.positional_only, griffe.ParameterKind.positional_or_keyword)

# Programs read these and never construct them, so their constructors are not promised. Nor are errors'.
MADE_ONLY_BY_US = {
    *("AskedCall", "Run", "StepReport", "Told", "Question", "Bill", "Usage", "RunWaiting", "RunStopped"),
    *("Step", "State", "StepContext", "Entry", "ResultsView", "SummaryRequest"),
    *("ArtifactBox", "ArtifactStream", "Artifact", "Ticket", "Eviction", "Page"),
    *("FoldedState", "Provenance", "Birth", "BackwardSlice", "Cause", "ForwardSlice", "Life"),
    *("CommitRange", "RangeToken", "Evaluation", "DerivedDenyRule"),
}
# Their methods are the interface of pydantic-ai, LangChain or Prefect, and change when that does.
CALLED_BY_ANOTHER_LIBRARY = {"StepSupport", "PermissionGate", "StepMiddleware", "SharedLoopTaskRunner"}


def surface():
    return {*python_surface(), *command_surface(build_app(), "prefect-agentcore")}


def python_surface():
    package = griffe.load(
        PACKAGE.name, search_paths=[PACKAGE.parent], resolve_aliases=True, docstring_parser="google"
    )
    described, reached = set(), []
    for module in (package, *(module for name, module in sorted(package.modules.items()) if name[0] != "_")):
        for name in map(str, module.exports or ()):
            member = module[name].final_target if module[name].is_alias else module[name]
            path = f"{module.path}.{name}".removeprefix(f"{PACKAGE.name}.")
            yield from [path] if member.path in described else _describe(path, member, reached)
            described.add(member.path)
    # A class that is not exported but that a program is handed. `<Name>` promises its members, not its name.
    for class_ in reached:
        if class_.path not in described:
            described.add(class_.path)
            yield from _members(f"{class_.path.split('.')[1]}.<{class_.name}>", class_, reached)


def _describe(path, member, reached):
    yield path
    if member.is_class:
        yield from _members(path, member, reached)
        if "__init__" in member.all_members and not _is_made_only_by_us(member):
            yield from _parameters(path, member.all_members["__init__"])
    else:
        reached.extend(_our_classes(member.annotation, member.modules_collection))
        if member.is_function:
            yield from _parameters(path, member)


def _members(path, member, reached):
    sections = member.docstring.parsed if member.docstring else ()
    documented = {item.name for section in sections if section.kind == "attributes" for item in section.value}
    for name, part in member.all_members.items():
        part = part.final_target if part.is_alias else part
        # Where a class documents its attributes, the others are its own business.
        plain = part.is_attribute and "property" not in part.labels
        if _is_promised(member, name, part) and not (plain and documented and name not in documented):
            yield from _describe(f"{path}.{name}", part, reached)


def _is_made_only_by_us(class_):
    return class_.name in MADE_ONLY_BY_US or class_.name.endswith("Error")


def _our_classes(annotation, modules):
    """The classes of this package that an annotation names, also through type aliases."""
    for name in annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ():
        if isinstance(name, griffe.ExprName) and name.canonical_path.startswith(f"{PACKAGE.name}."):
            target = modules[name.canonical_path]
            target = target.final_target if target.is_alias else target
            if target.is_class:
                yield target
            elif target.is_attribute:
                yield from _our_classes(target.value, modules)


def _is_promised(class_, name, part):
    if part.is_function and class_.name in CALLED_BY_ANOTHER_LIBRARY:
        return False
    if class_.name == "StoreBlock" and name == "_open_bucket":  # Subclasses implement it.
        return True
    return not name.startswith(("_", "test_", "model_config", "model_json_schema"))


def _parameters(path, function):
    parameters = [each for each in function.parameters if each.name not in ("self", "cls", "_sync")]
    for position, parameter in enumerate(parameters):
        annotation = parameter.annotation
        if isinstance(annotation, griffe.ExprSubscript) and str(annotation.left) == "Unpack":
            options = function.modules_collection[annotation.slice.canonical_path]
            yield from (f"{path}({name}=)" for name in options.all_members)
        elif parameter.kind in (griffe.ParameterKind.var_positional, griffe.ParameterKind.var_keyword):
            yield f"{path}({'*' if parameter.kind is griffe.ParameterKind.var_positional else '**'})"
        else:
            if parameter.kind is not griffe.ParameterKind.positional_only:
                yield f"{path}({parameter.name}=)"
            if parameter.kind in _POSITIONAL:
                yield f"{path}({position}: {parameter.name})"
    # A new required parameter changes this line, and so does one that loses its default.
    variadic = (griffe.ParameterKind.var_positional, griffe.ParameterKind.var_keyword)
    required = [
        parameter.name for parameter in parameters if parameter.required and parameter.kind not in variadic
    ]
    yield f"{path} requires ({', '.join(required)})"


def command_surface(app, path):
    yield path
    if app.default_command:
        for argument in app.assemble_argument_collection():
            place = f"{argument.index}: " if argument.is_positional_only() else ""
            names = (name for name in argument.names if name != "*")
            yield from (f"{path} {place}{name}{' (required)' * argument.required}" for name in names)
    for name in app:
        if not name.startswith("-"):
            yield from command_surface(app[name], f"{path} {name}")


if __name__ == "__main__":
    released = set(RELEASED.read_text().splitlines()) if RELEASED.exists() else set()
    RELEASED.write_text("".join(f"{line}\n" for line in sorted(released | surface())))
    sys.exit("\n".join(f"Gone: {line}" for line in sorted(released - surface())) or None)
