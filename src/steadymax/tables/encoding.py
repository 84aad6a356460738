"""From the bytes of a file to text."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

from steadymax.errors import InputError

CHUNK_BYTES = 1 << 20
_SAMPLE_LINES = 200
_OUTSIDE_A_LATIN_WORD = re.compile(rb"(?<![A-Za-z])[\x80-\xff]{2}|[\x80-\xff]{2}(?![a-z])")
"""A common Chinese character in GBK is two high bytes."""


def name_encoding(path: Path, origin: str) -> str:
    """The file's encoding, from the first lines that are not plain ASCII."""
    with path.open("rb") as file:
        chunks = iter(lambda: file.read(CHUNK_BYTES) + file.readline(CHUNK_BYTES), b"")
        chunk = next((chunk for chunk in chunks if not chunk.isascii()), b"")
    lines = list(islice((line for line in chunk.splitlines() if not line.isascii()), _SAMPLE_LINES))
    if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    # No arguments make charset-normalizer right here. It takes `T°C` in UTF-8 for GBK, and UTF-8
    # with one damaged byte, which must be an error, for Windows-1252.
    if 2 * sum("\ufffd" in line.decode(errors="replace") for line in lines) <= len(lines):
        return "utf-8"
    from charset_normalizer import from_bytes

    sample = b"\n".join(lines)
    # It also takes `°C` and `ação` in Windows-1252 for GBK.
    choices = ["gb18030", "cp1252"] if _OUTSIDE_A_LATIN_WORD.search(sample) else ["cp1252"]
    best = from_bytes(sample, cp_isolation=choices, threshold=10, preemptive_behaviour=False).best()
    if best is None:
        raise InputError(
            f"{origin} is not text in UTF-8, UTF-16, GBK or Windows-1252. If it is text, give "
            "--encoding. If not, save it as CSV, Excel, MATLAB, Parquet or NumPy."
        )
    return best.encoding


@contextmanager
def open_text(path: Path, encoding: str, origin: str) -> Iterator[TextIO]:
    """The file as text with Unix line ends. A byte that does not decode is an error."""
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        file = path.open(encoding="utf-8-sig" if is_utf8 else encoding)
    except LookupError as error:
        raise InputError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from error
    try:
        with file:
            yield file
    except UnicodeError as error:
        raise undecodable(path, encoding, origin) from error


def undecodable(path: Path, encoding: str, origin: str) -> InputError:
    line = 1
    with path.open("rb") as raw, io.TextIOWrapper(raw, encoding, errors="replace") as file:
        try:
            while (text := file.read(CHUNK_BYTES)) and "\ufffd" not in text:
                line += text.count("\n")
            line += text.partition("\ufffd")[0].count("\n")
        except UnicodeError:
            line = 1
    return InputError(
        f"Line {line} of {origin} has a byte that is not {encoding} text. Correct it, or name "
        "the file's encoding with --encoding."
    )
