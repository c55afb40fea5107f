"""JSON, YAML and TOML, with the liberties that people take when they write them by hand.

Each parser raises ValueError for a text past the limits below, before it spends much time or memory on it.
"""

import math
import re
import tomllib
from collections.abc import Callable
from typing import Any

import rapidjson
import yaml

from ..errors import InputError
from ..pacing import checkpoint, paced
from .knobs import unique
from .text import STRAY

MAX_DEPTH = 32
MAX_WHOLE_NUMBER = 10**100
MAX_STRING_CHARACTERS = 2**16
MAX_JSON_VALUES = 2_000_000  # The longest result has a fifth of this.
MAX_JSON_KEYS = 200_000  # With the tables. Both cost far more than numbers do.
MAX_HANDWRITTEN_CHARACTERS = 2**20  # A longer text must be JSON.
MAX_TOML_CHARACTERS = 2**17
MAX_YAML_VALUES = 100_000
CHARACTERS_PER_YAML_VALUE = 100  # So that aliases can't multiply a long string either.
TOO_MANY_DIGITS = "it has a number of over 100 digits, which is the limit"
TOO_DEEP = f"it is nested too deeply, past {MAX_DEPTH} levels"
ASSIGNMENT = re.compile(r"(?:--set\s++)?([-\w. ]++)=(.*)")
# tomllib's memory grows with the square of a key's parts.
DEEP_TOML_KEY = re.compile(
    r"""(?:\.[ \t]*+(?:[-\w]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+)""" + f"{{{MAX_DEPTH}}}"
)


class Decoder(rapidjson.Decoder):
    def start_object(self) -> list[tuple[str, Any]]:
        checkpoint()  # The parser holds the GIL everywhere else.
        return []

    def end_object(self, pairs: Any) -> dict[str, Any]:
        return unique(pairs)


def parse_json(text: str) -> Any:
    """With comments and trailing commas. Raises ValueError, which is an InputError for a name given twice."""
    _limit(text.count(",") + text.count("["), MAX_JSON_VALUES, "values")
    _limit(text.count(":") + text.count("{"), MAX_JSON_KEYS, "keys and tables")
    try:
        return check_size(Decoder(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)(text))
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except ValueError as error:
        if not (match := re.fullmatch(r"Parse error at offset (\d+): (.*?)\.?", str(error))):
            raise
        line = text.encode().count(b"\n", 0, int(match[1])) + 1
        problem = TOO_MANY_DIGITS if match[2] == "Invalid integer value" else match[2]
        raise ValueError(f"{problem} on line {line}") from None


def parse_texts(text: str) -> Any:
    """JSON that carries whole files, and so has a few long strings. Raises ValueError."""
    _limit(
        len(re.sub(r'"(?:[^"\\]++|\\.)*+"?', "", text)),
        MAX_STRING_CHARACTERS,
        "characters outside its strings",
    )
    try:
        return rapidjson.loads(text)
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def _limit(count: int, most: float, what: str) -> None:
    if count > most:
        raise ValueError(f"it has over {most:,} {what}, which is the limit")


def check_size(data: Any, most_values: float = math.inf) -> Any:
    """The limits that hold in every syntax, so that no later code meets a huge or a deep value."""
    level, values = [data], 0
    for depth in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for item in paced(level):
            kind = type(item)
            if depth == MAX_DEPTH and kind in (dict, list):
                raise ValueError(TOO_DEEP)
            if kind is dict:
                below += [*item, *item.values()]
            elif kind is list:
                below += item
            elif kind is str and len(item) > MAX_STRING_CHARACTERS:
                _limit(len(item), MAX_STRING_CHARACTERS, "characters in one string")
            elif kind is int and abs(item) >= MAX_WHOLE_NUMBER:
                raise ValueError(TOO_MANY_DIGITS)
        if not below:
            break
        level, values = below, values + len(below)
        _limit(values, most_values, "keys and values")
    return data


class Loader(yaml.CSafeLoader):
    """YAML 1.1 reads 1e-6 as text, 010 as 8 and 1:30 as 90. Here only plain decimals become numbers."""

    profile_span = range(0)  # Of the characters of an inline profile, whose numbers a program wrote.

    def construct_number(self, node: yaml.ScalarNode) -> object:
        text = str(self.construct_scalar(node))
        if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) and node.start_mark.index not in self.profile_span:
            return text  # What a point before three digits means depends on the knob.
        is_plain = re.fullmatch(r"-?\d{1,18}(\.\d*)?([eE][-+]?\d+)?", text)
        if not is_plain:  # Nor are longer whole numbers read: as keys, they can be made to share one hash.
            return text
        return float(text) if is_plain[1] or is_plain[2] else int(text)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        unique((key.value, value.value) for key, value in node.value if isinstance(key, yaml.ScalarNode))
        for key, value in node.value:
            if key.value == "profile" and not self.profile_span:
                self.profile_span = range(value.start_mark.index, value.end_mark.index)
        return super().construct_mapping(node, deep)


Loader.add_constructor("tag:yaml.org,2002:int", Loader.construct_number)
Loader.add_constructor("tag:yaml.org,2002:float", Loader.construct_number)
Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_number)  # A date stays text.
Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^\d+(\.\d*)?[eE][-+]?\d+$"), list("0123456789")
)


def parse_yaml(text: str) -> Any:
    _limit(len(text), MAX_HANDWRITTEN_CHARACTERS, "characters")
    _measure_yaml(text := _without_tabs(text))
    documents = [item for item in yaml.load_all(text, Loader) if item is not None]
    if len(documents) > 1:
        raise ValueError(f"it has {len(documents)} documents, where one is needed")
    return check_size(documents[0]) if documents else None


def compose_yaml(text: str) -> yaml.Node | None:
    """As nodes, which know their lines."""
    _measure_yaml(text := _without_tabs(text))
    return next(yaml.compose_all(text, Loader), None)


def _without_tabs(text: str) -> str:
    """YAML forbids them, so one stands for the indent of the file's other lines."""
    indent = min(map(len, re.findall(r"^ +(?=[^\s#])", text, re.MULTILINE)), default=2)
    return text.replace("\t", " " * min(indent, 8))


def _measure_yaml(text: str) -> None:
    """From the parser's events, before anything is built. An alias or a merge counts as all that it stands for."""
    values = 0
    sizes: dict[str | None, int] = {}  # By anchor.
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, Loader):
        if isinstance(event, yaml.AliasEvent):
            values += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // CHARACTERS_PER_YAML_VALUE
            values += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            sizes[event.anchor] = MAX_YAML_VALUES  # An alias within its own anchor has no end.
            opened.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if len(opened) > MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        _limit(values, MAX_YAML_VALUES, "values with its aliases written out")


def parse_toml(text: str) -> Any:
    """Or plain KNOB = VALUE lines, as when a value such as 8k has no quotes."""
    _limit(len(text), MAX_TOML_CHARACTERS, "characters")
    if DEEP_TOML_KEY.search(text):
        raise ValueError(TOO_DEEP)
    try:
        return check_size(tomllib.loads(text))
    except tomllib.TOMLDecodeError:
        lines = filter(None, (line.partition("#")[0].strip() for line in text.splitlines()))
        matches = [ASSIGNMENT.fullmatch(line) for line in lines]
        if not all(match and match[2].strip() for match in matches):
            raise
        return unique((match[1].strip(), match[2].strip()) for match in matches if match)


def parse_table(text: str, name: str, syntaxes: list[str], way_out: str) -> dict[str, Any]:
    """The table that the first fitting syntax gives. `name` opens any message about it."""
    problem = "is empty"
    attempts = [text]
    if len(text) <= MAX_HANDWRITTEN_CHARACTERS:
        # Text copied from a web page or a chat often has a code fence, no-break spaces and curled quotes.
        text = re.sub(r"^```\w* *$", "", text, flags=re.MULTILINE)
        attempts = list(dict.fromkeys([text.translate({0xA0: " ", 0x201C: '"', 0x201D: '"'}), text]))
    for syntax in syntaxes if text and not text.isspace() else ():
        for attempt in attempts:
            try:
                data = PARSERS[syntax](attempt)
            except InputError as error:
                raise InputError(f"{name}: {error}", knob=error.knob) from None
            except (ValueError, yaml.YAMLError, RecursionError) as error:
                problem = f"is not valid {syntax}: {cause(error, last_line=text.count(chr(10)) + 1)}"
                continue
            if isinstance(data, dict) and not (STRAY in text and STRAY in str(data)):
                return {str(key): value for key, value in data.items()}
            problem = "holds no table of knobs"
    if STRAY in text:  # In a comment it would have done no harm.
        line = text.count("\n", 0, text.index(STRAY)) + 1
        raise InputError(f"{name} has a character that is not UTF-8 on line {line}. Save the file as UTF-8.")
    raise InputError(f"{name} {problem}. {way_out}")


def cause(error: Exception, last_line: float = math.inf) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        # libyaml puts the end of a text on a line of its own.
        return f"{error.problem} on line {min(error.problem_mark.line + 1, last_line)}"
    if "set_int_max_str_digits" in str(error):  # Python's own limit, whose advice is for programmers.
        return TOO_MANY_DIGITS
    return str(error).splitlines()[0]


PARSERS: dict[str, Callable[[str], Any]] = {"JSON": parse_json, "TOML": parse_toml, "YAML": parse_yaml}
