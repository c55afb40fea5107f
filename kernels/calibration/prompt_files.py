"""Reading the user's own prompts: a text file with one a line, or JSON records."""

import codecs
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .errors import CalibrationError

Conversation = list[dict[str, str]]
Prompt = str | Conversation

# In order of preference.
PROMPT_KEYS = (
    "prompt",
    "messages",
    "conversations",
    "question",
    "problem",
    "instruction",
    "query",
    "input",
    "text",
)
ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}
WAY_OUT = (
    'Write one prompt a line, as plain text or as JSON such as {"prompt": "..."} or {"messages": [...]}.'
)
BINARY_STARTS = (b"PAR1", b"PK\x03\x04", b"\x1f\x8b", b"ARROW1", b"%PDF")
# Commas, comments and Markdown fences.
BETWEEN_RECORDS = re.compile(r"(?:[\s,]+|(?:#|//|```).*)*")
RECORD_START = re.compile(r'\{\s*"|\[\s*[{"\]]')

# A byte that is not UTF-8 is Windows-1252. Guessing one encoding for a file lets a stray byte garble all of it.
codecs.register_error("as_cp1252", lambda e: (e.object[e.start : e.end].decode("cp1252", "replace"), e.end))  # type: ignore[union-attr]


def read_prompts(path: Path, warn: Callable[[str], None]) -> list[Prompt]:
    try:
        text = _decode(path.expanduser().read_bytes(), path)
    except OSError as error:
        raise CalibrationError(
            f"Cannot read the prompts in {path}: {error.strerror}. Check the path, or leave --prompts out for "
            "the built-in ones."
        ) from None
    # Not `splitlines`, which also splits at separators that JSON strings may hold. Joined files repeat a BOM.
    text = re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", "").rstrip("\x1a")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json") or RECORD_START.match(text.lstrip()):
        prompts = [_prompt(record, f"{place} of {path}") for place, record in _records(text, path, warn)]
        if any(prompts) and (empty := prompts.count("")):
            warn(f"{empty} of the {len(prompts)} records in {path} have an empty prompt, and were left out.")
    elif path.suffix.lower() in (".csv", ".tsv"):
        raise CalibrationError(
            f"{path} is a table, and it is unclear which column holds the prompts. {WAY_OUT}"
        )
    else:
        prompts = [line.strip() for line in text.split("\n")]
    if not (prompts := [prompt for prompt in prompts if prompt]):
        raise CalibrationError(
            f"{path} has no prompts. {WAY_OUT} Or leave --prompts out for the built-in ones."
        )
    return prompts


def _decode(data: bytes, path: Path) -> str:
    text = data.decode(json.detect_encoding(data), errors="as_cp1252")
    if "\0" in text.rstrip("\0") or data.startswith(BINARY_STARTS):
        raise CalibrationError(
            f"{path} is not a text file. Export or unpack it, or save it as UTF-8. {WAY_OUT}"
        )
    return text.rstrip("\0")


def _records(text: str, path: Path, warn: Callable[[str], None]) -> list[tuple[str, Any]]:
    """JSON values one after another, on one line or many each. A list of records counts as its items."""
    decoder = json.JSONDecoder(strict=False)
    records: list[tuple[str, Any]] = []
    position, line = 0, 1
    while (gap := BETWEEN_RECORDS.match(text, position)) and gap.end() < len(text):
        line += text.count("\n", position, gap.end())
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except (ValueError, RecursionError) as error:
            if records and "\n" not in text[gap.end() :].strip():
                warn(f"Line {line} of {path} is cut off or damaged, and was left out.")
                break
            cause = ""
            if isinstance(error, json.JSONDecodeError):
                spans_lines = text[gap.end() + 1 : gap.end() + 2] == "\n"
                line, cause = error.lineno if spans_lines else line, f": {error.msg}"
            raise CalibrationError(f"Line {line} of {path} is not valid JSON{cause}. {WAY_OUT}") from None
        if isinstance(value, dict) and len(value) == 1 and _field(value, *PROMPT_KEYS) is None:
            value = next(
                (inner for inner in value.values() if isinstance(inner, list)), value
            )  # {"data": [...]}
        if isinstance(value, list) and not _is_conversation(value):
            records += ((f"Item {number}", item) for number, item in enumerate(value, start=1))
        else:
            records.append((f"Line {line}", value))
        line += text.count("\n", gap.end(), position)
    return records


def _prompt(record: Any, place: str) -> Prompt:
    value = _field(record, *PROMPT_KEYS) if isinstance(record, dict) else record
    if isinstance(record, dict) and value is None:
        if not record or any(key.strip().lower() in PROMPT_KEYS for key in record):
            return ""
        found = ", ".join(map(repr, list(record)[:8]))
        raise CalibrationError(
            f"{place} has no prompt, only {found}. Name its key one of {', '.join(PROMPT_KEYS)}."
        )
    if isinstance(value, str):
        # Alpaca's records keep a task's data apart from its instruction.
        data = (
            _field(record, "input")
            if isinstance(record, dict) and value is _field(record, "instruction")
            else None
        )
        return f"{value.strip()}\n\n{data}" if isinstance(data, str) else value.strip()
    if not _is_conversation(value):
        raise CalibrationError(f"{place} holds neither text nor a list of messages. {WAY_OUT}")
    messages = [_message(message) for message in value]
    while messages and messages[-1]["role"] == "assistant":  # The model writes the answer itself.
        messages.pop()
    return messages if any(message["content"] for message in messages) else ""


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(m, dict) and _field(m, "role", "from") for m in value)


def _message(message: dict[str, Any]) -> dict[str, str]:
    role, content = (
        str(_field(message, "role", "from")).strip().lower(),
        _field(message, "content", "value") or "",
    )
    if isinstance(content, list):  # Parts, of which only the text can be used.
        content = "\n".join(
            str(part.get("text") or "" if isinstance(part, dict) else part) for part in content
        )
    return {"role": ROLES.get(role, role), "content": str(content).strip()}


def _field(record: dict[str, Any], *keys: str) -> Any:
    """The first of `keys` that has a value, in any case."""
    fields = {key.strip().lower(): value for key, value in record.items()}
    return next((fields[key] for key in keys if fields.get(key) not in (None, "", [])), None)
