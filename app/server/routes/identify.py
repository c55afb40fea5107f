"""What a dropped file is, by its content. Another route then reads it, and names any fault in it."""

import re
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import Response

from halfbyte.simulator import InputError
from halfbyte.simulator.config import KNOBS
from halfbyte.simulator.config.files import WRITE_KNOBS
from halfbyte.simulator.frameworks import observe, read_log
from halfbyte.simulator.frameworks.sources import MAX_HEAD_BYTES, is_launch_file
from halfbyte.simulator.logs.events import is_events
from halfbyte.simulator.logs.separation import SeveralRunsError
from halfbyte.simulator.pacing import checkpoint
from halfbyte.simulator.parsing.syntaxes import PARSERS, parse_table
from halfbyte.simulator.parsing.text import decode

from ..openapi import raw_body
from ..requests import answer_file

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
MAX_KNOBS_CHARACTERS = 2**16
PIECE = 2**17  # Of bytes or characters: what is read between two checkpoints.
SAMPLED_CHARACTERS = 2**14
NUMBER_CELL = re.compile(r'(^ *|[\[,;"\t])\d')
LENGTH_FIELDS = {"mean_response_tokens", "prompt_tokens"}

router = APIRouter(prefix="/api")


@router.post("/identify", openapi_extra=raw_body("A file, or its first 4 MiB", "tokens\n812\n4096\n1530\n"))
async def identify(request: Request, name: str = "") -> Response:
    """The `kind` of a file: launch, log, model, lengths, profile, knobs or unknown."""
    return await answer_file(request, lambda head: identify_file(head, name[-200:]), MAX_HEAD_BYTES)


def identify_file(head: bytes, name: str) -> dict[str, Any]:
    """With its `text` if an import may need that, or its `knobs`."""
    if head.startswith(ZIP):  # A workbook, which the reader of lengths explains.
        return {"kind": "lengths"}
    if head.startswith(GZIP) or is_events(head):
        return {"kind": "log"}
    try:
        text = decode(head, name)
    except InputError:
        return {"kind": "unknown"}

    def has(key: str) -> bool:
        """Without parsing, so that a damaged profile gets a message about profiles."""
        return text.lstrip().startswith("{") and re.search(rf'"{key}"\s*:', text) is not None

    if has("summary") and has("config") and (knobs := _knobs_in(text)):
        return {"kind": "knobs", "knobs": knobs}
    if has("terms") or (has("version") and has("source")):
        return {"kind": "profile"}
    # A table shows its kind at once, while a console can print megabytes before its first step.
    if kind := _logged_kind(head[:PIECE], name) or (len(head) > PIECE and _logged_kind(head, name)):
        return {"kind": kind}
    if _is_launch(text, name):  # Only a log is as long as the limit.
        return {"kind": "launch", "text": text} if len(head) < MAX_HEAD_BYTES else {"kind": "log"}
    if len(text) < MAX_KNOBS_CHARACTERS and not has("model_type") and (knobs := _knobs_in(text)):
        return {"kind": "knobs", "knobs": knobs}
    if has("model_type") or has("hidden_size"):
        return {"kind": "model"}
    if _is_mostly_numbers(text):
        return {"kind": "lengths"}
    return {"kind": "unknown", "text": text} if len(head) < MAX_HEAD_BYTES else {"kind": "log"}


def _is_launch(text: str, name: str) -> bool:
    for start in range(0, len(text), PIECE):
        checkpoint()
        if is_launch_file(text[start : start + PIECE], name):
            return True
    return False


def _logged_kind(head: bytes, name: str) -> str | None:
    """A column called response_length is also a log's, but a fit needs more than that."""
    try:
        reading = read_log(name, [head])
        if not reading.metrics:
            return None
        is_of_steps = any("mean" in metric for metric in reading.metrics)
        return "log" if is_of_steps or observe([reading]).series.keys() - LENGTH_FIELDS else "lengths"
    except SeveralRunsError:
        return "log"
    except InputError:
        return None


def _knobs_in(text: str) -> dict[str, Any] | None:
    """Of a file of knobs, or a saved result."""
    with suppress(InputError):
        table = parse_table(text, "The file", list(PARSERS), WRITE_KNOBS)
        knobs = table["config"] if isinstance(table.get("config"), dict) else table
        return knobs if knobs.keys() & KNOBS.keys() else None
    return None


def _is_mostly_numbers(text: str) -> bool:
    lines = [line for line in text[:SAMPLED_CHARACTERS].splitlines() if line.strip()]
    return 0 < len(lines) <= 2 * sum(NUMBER_CELL.search(line) is not None for line in lines)
