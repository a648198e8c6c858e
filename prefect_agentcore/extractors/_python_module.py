"""The syntax tree of a Python file."""

import ast
import json
import threading
import warnings
from contextlib import suppress
from pathlib import Path

from prefect_agentcore._common import InvalidInputError, decode_text
from prefect_agentcore.extractors._per_file import read_source

_FILENAME = "<agentcore>"
_parsing = threading.Lock()


def parse_module(workdir: Path, path: str) -> ast.Module:
    """Parse a file, honouring its byte order mark or declared encoding."""
    data = read_source(workdir, path)
    # Only from bytes does the parser honour a declared encoding, but it knows neither UTF-16 nor UTF-32.
    is_wide = not json.detect_encoding(data).startswith("utf-8")
    source = decode_text(data, path) if is_wide else data
    try:
        return _parse(source)
    except SyntaxError as error:
        where = f"{path}, line {error.lineno}" if error.lineno else path
        raise InvalidInputError(f"{where}: {error.msg}.") from None
    except (ValueError, MemoryError) as error:
        raise InvalidInputError(f"{path} cannot be parsed: {str(error) or 'it is too complex'}.") from None


def _parse(source: str | bytes) -> ast.Module:
    # The lock is for catch_warnings, which swaps state that all threads share.
    with _parsing, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=_FILENAME)
        # Python 3.11.5 to 3.11.7 raise this when another thread parses at the same moment.
        with suppress(SystemError):
            return ast.parse(source, _FILENAME)
        return ast.parse(source, _FILENAME)
