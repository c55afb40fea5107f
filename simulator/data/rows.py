"""The shipped data that commands write: short numbers and one row a line, so that a diff can be read."""

import json
import re
from typing import Any

DIGITS = 4


def shorten(value: float | str) -> float:
    return float(f"{float(value):.{DIGITS}g}")


def as_rows_of_json(data: dict[str, Any], rows_key: str) -> str:
    data = json.loads(json.dumps(data), parse_float=shorten)
    rows = ",\n".join(f"    {json.dumps(row)}" for row in data.pop(rows_key))
    head = json.dumps(data, indent=2).removesuffix("\n}")
    head = re.sub(r"\[[-+\d\s.,e]+\]", lambda numbers: json.dumps(json.loads(numbers[0])), head)
    return f'{head},\n  "{rows_key}": [\n{rows}\n  ]\n}}\n'
