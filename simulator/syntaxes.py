"""JSON, YAML and TOML, with the liberties that people take when they write them by hand."""

import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

import yaml

from .errors import InputError
from .knobs import unique

MAX_DEPTH = 32
TOO_DEEP = f"it is nested too deeply, past {MAX_DEPTH} levels"
# A string, which is kept whole; or else a comment, or a comma before a closing bracket.
STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
JSON_COMMENT = re.compile(STRING + r"|(?://|#)[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
JSON_LAST_COMMA = re.compile(STRING + r"|,(?=\s*+[]}])")
ASSIGNMENT = re.compile(r"(?:--set\s+)?([-\w. ]+)=(.*)")


def parse_json(text: str) -> Any:
    """Raises ValueError, which is an InputError for a name that is given twice."""
    try:
        data = json.loads(text, object_pairs_hook=unique)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    level = [data]
    for _ in range(MAX_DEPTH + 1):
        containers = [
            item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)
        ]
        if not containers:
            return data
        level = [child for container in containers for child in container]
    raise ValueError(TOO_DEEP)


def parse_loose_json(text: str) -> Any:
    """Also with comments, and with a comma after the last entry."""
    try:
        return parse_json(text)
    except json.JSONDecodeError:
        for pattern in (JSON_COMMENT, JSON_LAST_COMMA):
            text = pattern.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
        return parse_json(text)


class Loader(yaml.SafeLoader):
    """YAML 1.1 reads 1e-6 as text, 010 as 8 and 1:30 as 90. Here only plain decimals become numbers."""

    def construct_number(self, node: yaml.ScalarNode) -> object:
        # What a point before three digits means depends on the knob, so that stays text as well.
        is_plain = re.fullmatch(r"-?(?![1-9]\d{0,2}\.\d{3}$)\d{1,30}(\.\d*)?([eE][-+]?\d+)?", node.value)
        if not is_plain:
            return node.value
        return float(node.value) if is_plain[1] or is_plain[2] else int(node.value)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        unique((key.value, value.value) for key, value in node.value if isinstance(key, yaml.ScalarNode))
        return super().construct_mapping(node, deep)


Loader.add_constructor("tag:yaml.org,2002:int", Loader.construct_number)
Loader.add_constructor("tag:yaml.org,2002:float", Loader.construct_number)
Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^\d+(\.\d*)?[eE][-+]?\d+$"), list("0123456789")
)


def parse_yaml(text: str) -> Any:
    # YAML forbids tabs, so one stands for the indent of the file's other lines.
    indent = min(map(len, re.findall(r"^ +(?=[^\s#])", text, re.MULTILINE)), default=2)
    documents = [
        item for item in yaml.load_all(text.replace("\t", " " * min(indent, 8)), Loader) if item is not None
    ]
    if len(documents) > 1:
        raise ValueError(f"it has {len(documents)} documents, where one is needed")
    return documents[0] if documents else None


def parse_toml(text: str) -> Any:
    """Or plain KNOB = VALUE lines, as when a value such as 8k has no quotes."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        lines = filter(None, (line.partition("#")[0].strip() for line in text.splitlines()))
        matches = [ASSIGNMENT.fullmatch(line) for line in lines]
        if not all(match and match[2].strip() for match in matches):
            raise
        return unique((match[1].strip(), match[2].strip()) for match in matches if match)


def parse_table(text: str, name: str, syntaxes: list[str], way_out: str) -> dict[str, Any]:
    """The table that the first fitting syntax gives. `name` opens any message about it."""
    problem = "is empty"
    # Text copied from a web page or a chat often has a code fence, no-break spaces and curled quotes.
    text = re.sub(r"^```\w* *$", "", text, flags=re.MULTILINE)
    straightened = text.translate({0xA0: " ", 0x201C: '"', 0x201D: '"'})
    for syntax in syntaxes if text.strip() else ():
        for attempt in dict.fromkeys([straightened, text]):
            try:
                data = PARSERS[syntax](attempt)
            except InputError as error:
                raise InputError(f"{name}: {error}", knob=error.knob) from None
            except (ValueError, yaml.YAMLError, RecursionError) as error:
                problem = f"is not valid {syntax}: {cause(error)}"
                continue
            if isinstance(data, dict):
                return {str(key): value for key, value in data.items()}
            problem = "holds no table of knobs"
    raise InputError(f"{name} {problem}. {way_out}")


def cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"{error.problem} on line {error.problem_mark.line + 1}"
    return str(error).splitlines()[0]


PARSERS: dict[str, Callable[[str], Any]] = {"JSON": parse_loose_json, "TOML": parse_toml, "YAML": parse_yaml}
