"""`artifacts ls`, `get`, `put` and `rm`."""

import base64
import hashlib
import mimetypes
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Annotated

from cyclopts import App, Parameter, validators
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from prefect_agentcore._common import InvalidInputError
from prefect_agentcore._locations import open_run, resolve_shelf
from prefect_agentcore.artifacts import ArtifactBox, as_chunks, ref_of
from prefect_agentcore.cli._options import JsonFlag, StoreOption
from prefect_agentcore.cli._output import note, print_json, print_table, print_text

app = App(name="artifacts", help="List, get, put and remove artifacts.")

_LARGE_BYTES = 8 * 2**20


@Parameter(name="*", group="Scope")
@dataclass(frozen=True, kw_only=True)
class Scope:
    run: str | None = None
    """Use this run's scope, in place of the other three options."""
    tenant: str | None = None
    """The scope's tenant."""
    principal: str | None = None
    """The scope's principal."""
    conversation: str | None = None
    """The scope's conversation."""

    def open(self, store: str | None) -> ArtifactBox:
        if self.run is None:
            shelf = resolve_shelf(store)
            return shelf.scope(tenant=self.tenant, principal=self.principal, conversation=self.conversation)
        if self != Scope(run=self.run):
            raise InvalidInputError("--run names a whole scope. Leave out the other scope options.")
        return open_run(self.run, store).artifacts


_UNSCOPED = Scope()


@app.command
def ls(
    *,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 50,
    cursor: str | None = None,
    scope: Scope = _UNSCOPED,
    as_json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """List a scope's artifacts, newest first.

    Args:
        limit: The most to show.
        cursor: Continue after an earlier page.
    """
    page = scope.open(store).list(limit, cursor)
    if as_json:
        print_json(asdict(page))
    elif page.tickets:
        print_table(
            ["REF", "KIND", "MEDIA TYPE", "BYTES", "CREATED (UTC)", "LABEL"],
            [
                [t.ref, t.kind, t.media_type, t.bytes, _time(t.created_at), t.label or ""]
                for t in page.tickets
            ],
        )
        if page.cursor:
            note(f"There are more. Add --cursor {page.cursor}")
    else:
        note("This scope has no artifacts. Name another with --run, --tenant, --principal or --conversation.")


@app.command
def get(
    ref: str,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    scope: Scope = _UNSCOPED,
    as_json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Write an artifact's bytes to stdout or a file, and verify them.

    Args:
        ref: The artifact's ref.
        output: The file to write. It is replaced only once the bytes are verified.
    """
    _check_ref(ref)
    if not (stream := scope.open(store).get_stream(ref, verify=True)):
        raise InvalidInputError(_absent(ref))
    with stream:
        chunks = _with_progress(stream, stream.ticket.bytes)
        if output is not None:
            _save(chunks, output)
            if as_json:
                print_json({"ticket": asdict(stream.ticket), "path": str(output)})
        elif as_json:
            print_json({"ticket": asdict(stream.ticket), **_as_json(b"".join(chunks))})
        elif sys.stdout.isatty():
            print_text(b"".join(chunks).decode(errors="backslashreplace").removesuffix("\n"))
        else:
            sys.stdout.buffer.writelines(chunks)
            sys.stdout.buffer.flush()


@app.command
def put(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    kind: str = "file",
    media_type: str | None = None,
    label: str | None = None,
    parent: Annotated[tuple[str, ...], Parameter(negative=())] = (),
    scope: Scope = _UNSCOPED,
    as_json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Store a file's bytes, and print the new ref.

    Args:
        file: The file, or `-` for stdin.
        kind: What the artifact is, such as `report`.
        media_type: By default, guessed from the file's name.
        label: By default, the file's name.
        parent: The ref of an artifact that this one was made from. Repeat it for each.
    """
    box = scope.open(store)
    guessed_type, compression = mimetypes.guess_type(file)
    with _rereadable(file) as source:
        hasher = hashlib.sha256()
        for chunk in as_chunks(source):
            hasher.update(chunk)
        size = source.tell()
        source.seek(0)
        ticket = box.put_stream(
            _with_progress(as_chunks(source), size),
            size=size,
            sha256=hasher.hexdigest(),
            kind=kind,
            media_type=media_type or (None if compression else guessed_type),
            label=label or (None if str(file) == "-" else file.name),
            parents=parent,
        )
    for eviction in ticket.swept:
        note(f"Evicted {eviction.ref} ({eviction.reason}).")
    if as_json:
        print_json(asdict(ticket))
    else:
        print_text(ticket.ref)


@app.command
def rm(
    refs: Annotated[list[str], Parameter(negative=())],
    /,
    *,
    scope: Scope = _UNSCOPED,
    as_json: JsonFlag = False,
    store: StoreOption = None,
) -> None:
    """Remove artifacts, and print the refs of those that were there.

    Args:
        refs: The artifacts' refs.
    """
    for ref in refs:
        _check_ref(ref)
    box, removed = scope.open(store), []
    for ref in refs:
        if box.head(ref):
            box.delete(ref)
            removed.append(ref)
        else:
            note(_absent(ref))
    if as_json:
        print_json({"removed": removed})
    elif removed:
        print_text("\n".join(removed))


def _check_ref(ref: str) -> None:
    if not ref_of(ref):
        raise InvalidInputError(f"{ref!r} is not a ref, which is 'art_' and 22 letters or digits.")


def _absent(ref: str) -> str:
    return f"There is no artifact {ref} in this scope. It may have expired, or be in another."


def _time(milliseconds: int) -> str:
    try:
        return f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):
        return str(milliseconds)


def _as_json(body: bytes) -> dict[str, str]:
    try:
        return {"text": body.decode()}
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(body).decode()}


def _with_progress(chunks: Iterable[bytes], size: int) -> Iterator[bytes]:
    console = Console(stderr=True)
    with Progress(
        *(BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()),
        console=console,
        disable=size < _LARGE_BYTES or not console.is_terminal,
        redirect_stdout=False,
        transient=True,
    ) as progress:
        transfer = progress.add_task("", total=size)
        for chunk in chunks:
            yield chunk
            progress.advance(transfer, len(chunk))


@contextmanager
def _rereadable(path: Path) -> Iterator[IO[bytes]]:
    """The file, or a copy if it is a pipe: its size and hash are needed before its bytes are sent."""
    try:
        if path.is_file() and str(path) != "-":
            with path.open("rb") as file:
                yield file
            return
        with tempfile.TemporaryFile() as copy:
            with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as pipe:
                shutil.copyfileobj(pipe, copy)
            copy.seek(0)
            yield copy
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from None


def _save(chunks: Iterable[bytes], path: Path) -> None:
    try:
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            with path.open("wb") as device:
                device.writelines(chunks)
            return
        target = path.resolve()
        draft = target.with_name(f".{secrets.token_hex(8)}.part")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.writelines(chunks)
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from None
