"""What each part of a step's code is called, in messages and in records.

A record is compared with today's code label by label, so rewording one would switch its check off.
"""

from collections.abc import Mapping

from prefect_agentcore._sources._places import Place, Symbol

OWN_CODE = "its code"


def changed_code(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """The labels whose digests differ, with plain names before phrases.

    A label on one side only says nothing by itself: if the code came to use it, some other digest differs.
    """
    changed = (label for label in before if now.get(label, before[label]) != before[label])
    return sorted(changed, key=lambda label: (label != OWN_CODE, " " in label, label))


def label_of(symbol: Symbol, own_file: str) -> str:
    if not symbol.name:
        return OWN_CODE
    where = prefix_of(symbol.place, own_file)
    who = where.removesuffix(".") or "its file"
    if symbol.is_argument:
        return f"the argument {symbol.name} from {who}"
    if symbol.target:
        return f"what {who} adds to {label_of(symbol.target, own_file)}"
    return where + symbol.name


def prefix_of(place: Place, own_file: str) -> str:
    """Names in the step's own file stand without a module, so that renaming the file changes nothing."""
    module = "" if place.filename == own_file else place.module
    return "".join(f"{name}." for name in (module, place.scope.function) if name)


def value_label(name: str) -> str:
    return f"the value of {name}"


def model_label(owner: str) -> str:
    return f"the model of {owner}"


def docstring_label(label: str) -> str:
    return f"the docstring of {label}"


def deps_label(label: str) -> str:
    return "deps" if label == OWN_CODE else f"{label} (in deps)"
