"""From a path or standard input to bytes that can be read twice, unpacked within a limit, and from bytes to text."""

import io
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO

import polars as pl
import webencodings
from xopen import xopen

from trackmatch.errors import UserError
from trackmatch.formats.common.options import FormatError, Reading

MEGABYTE = 1 << 20
# Real tracks pack about 5 to 50 times.
MAX_EXPANSION, ALWAYS_ALLOWED = 200, 64 * MEGABYTE
MAX_LINE = 64 * MEGABYTE
BLOCK = 4 * MEGABYTE
_MAX_LAYERS = 3
_COMPRESSIONS = {b"\x1f\x8b\x08": "gz", b"BZh": "bz2", b"\xfd7z": "xz", b"\x28\xb5\x2f": "zst"}


@contextmanager
def naming_errors(name: str, reading: Reading) -> Iterator[None]:
    """Within this, every problem with an input becomes a UserError that names it."""
    try:
        yield
    except FormatError as error:
        raise UserError(f"{name}: {error}") from None
    except UnicodeError:
        advice = f"name its encoding, as in {reading.flag('encoding')} windows-1252"
        raise UserError(f"{name} is not {reading.encoding} text: {advice}") from None
    except RecursionError:
        raise UserError(f"{name} is nested too deeply: export it again") from None
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{name} cannot be read ({str(error).splitlines()[0]!r}): export it again") from None


class Input:
    """A file, a folder or an archive, and the temporary copies that reading it takes."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.path, self._stack = path, stack
        self.stem = "stdin" if str(path) == "-" else path.resolve().name.split(".")[0] or "file"
        self.members: dict[str, Path | zipfile.Path] = {}  # by name in lower case, if it is a folder or a zip
        self.file: IO[bytes] = io.BytesIO()
        self._allowance = ALWAYS_ALLOWED
        if path.is_dir():
            self.members = {member.name.lower(): member for member in sorted(path.iterdir()) if member.is_file()}
            return
        file = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        if file is sys.stdin.buffer or not file.seekable():
            shutil.copyfileobj(file, file := self._temporary())
        self._allowance = max(ALWAYS_ALLOWED, MAX_EXPANSION * file.seek(0, io.SEEK_END))
        self.file = self._decompressed(file)
        if head(self.file).startswith((b"PK\x03\x04", b"PK\x05\x06")):
            self._list_archive()

    def member(self, name: str) -> IO[bytes]:
        """The member, unpacked. It may be closed early, and is otherwise closed with the input."""
        if isinstance(member := self.members[name], Path):
            self._allowance += MAX_EXPANSION * member.stat().st_size
            file: IO[bytes] = self._stack.enter_context(member.open("rb"))
        else:
            with _unpacking(), member.open("rb") as packed:
                file = self._copy(packed)
        if (unpacked := self._decompressed(file)) is not file:
            file.close()
        return unpacked

    def folder(self) -> Input:
        """The folder that holds this file."""
        return Input(self.path.parent, self._stack)

    def _temporary(self) -> IO[bytes]:
        return self._stack.enter_context(SpooledTemporaryFile(16 * MEGABYTE))

    def _copy(self, packed: IO[bytes]) -> IO[bytes]:
        copy = self._temporary()
        while block := packed.read(MEGABYTE):
            self._allowance -= copy.write(block)
            if self._allowance < 0:
                raise FormatError(
                    f"it unpacks to over {MAX_EXPANSION} times its size; if you trust it, unpack it first"
                )
        return copy

    def _decompressed(self, file: IO[bytes]) -> IO[bytes]:
        for _ in range(_MAX_LAYERS):
            if not (compression := _COMPRESSIONS.get(head(file, 3))):
                break
            with _unpacking(), xopen(file, "rb", threads=0, format=compression) as packed:
                file = self._copy(packed)
        return file

    def _list_archive(self) -> None:
        with _unpacking():
            archive = self._stack.enter_context(zipfile.ZipFile(self.file))
        for entry in sorted(archive.namelist(), key=lambda entry: entry.count("/")):
            name = PurePosixPath(entry).name.lower()
            if entry.endswith("/") or name.startswith("."):
                continue
            # Same-named files in two folders must not hide each other.
            self.members[entry if name in self.members else name] = zipfile.Path(archive, entry)


class _TextView(io.TextIOWrapper):
    def close(self) -> None:
        """Leave the file open, so that it can be read again."""


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except FormatError, MemoryError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise FormatError(f"it cannot be unpacked ({error}); fetch or pack it again") from None


def head(file: IO[bytes], size: int = 8) -> bytes:
    """The first bytes. The file is left at its start."""
    file.seek(0)
    start = file.read(size)
    file.seek(0)
    return start


def signature(file: IO[bytes]) -> bytes:
    """The start in lower case and without white space, so that a format's marks show in any layout."""
    return b"".join(head(file, 1 << 16).lower().split())


def open_text(file: IO[bytes], reading: Reading, errors: str = "strict") -> IO[str]:
    """The file from its start, with plain newlines. A byte-order mark overrides the stated encoding."""
    _, encoding = webencodings.decode(head(file), reading.encoding)
    return _TextView(file, encoding.codec_info.name, errors)


def opening(file: IO[bytes], reading: Reading) -> str:
    """Enough of the text to tell its format and find its header."""
    return open_text(file, reading, "replace").read(MEGABYTE // 4).lstrip("\ufeff")


def blocks(file: IO[bytes], reading: Reading, quote: str | None = None) -> Iterator[tuple[int, str]]:
    """The text in blocks of whole lines, each with the number of its first line. None ends inside a `quote`."""
    text, line = open_text(file, reading), 1
    while block := text.read(BLOCK):
        block += _rest_of_line(text)
        if quote and quote in block and block.count(quote) % 2:
            block += _rest_of_cell(text, quote)
        yield line, block.replace("\ufeff", "")
        line += block.count("\n")


def _rest_of_line(text: IO[str]) -> str:
    if len(rest := text.readline(MAX_LINE)) == MAX_LINE:
        raise FormatError(f"it has a line of over {MAX_LINE // MEGABYTE} MB; put one record on each line")
    return rest


def _rest_of_cell(text: IO[str], quote: str) -> str:
    lines = [_rest_of_line(text)]
    # The limit is for a stray quote, which nothing closes.
    while lines[-1] and lines[-1].count(quote) % 2 == 0 and len(lines) < 1000:
        lines.append(_rest_of_line(text))
    return "".join(lines)
