"""The stores that earlier releases wrote."""

import json
from pathlib import Path


def load(name):
    return json.loads(Path(__file__).parent.joinpath(name).read_text())


def unpack(stored, folder):
    for key, text in stored["store"].items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_text(text)
