"""From a command's text to its words: quotes, variables, arrays and arithmetic."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from .arithmetic import MAX_EXPRESSION_CHARACTERS, calculate, matches
from .text import HIDDEN, UNSET, Budget, Place, Word, hide, is_known, without_unset

# A string is an array of one, and an associative array is a variable for each `name[key]`. "@" holds the arguments.
Variables = dict[str, list[Word]]

TOKEN = re.compile(
    r"""\\.|\$\(\(|\$[({\[]|\$(?:[A-Za-z_]\w*|[\d@*#?$!])|[`"']|\s+|[^\\$`"'\s]+|.""", re.DOTALL | re.ASCII
)
BRACKET = re.compile(r"""\\.|\$[({]|[()}\]"'`]""", re.DOTALL)
CLOSERS = {"$((": ")", "$(": ")", "${": "}", "$[": "]", "(": ")", '"': '"', "'": "'", "`": "`"}
NESTED = ("$(", "${", "`")
OPENS_WITHIN = {
    "'": (),
    "`": (),
    '"': NESTED,
    ")": (*NESTED, "(", *"\"'"),
    **dict.fromkeys("}]", (*NESTED, *"\"'")),
}
PARAMETER = re.compile(
    r"([#!]?)(\w+|[@*#?$!])(?:\[([^\]]*)\])?(:?[-=+?]|##?|%%?|//?|\^\^?|,,?|:|@Q|)(.*)", re.DOTALL | re.ASCII
)
QUOTED_TEXT = re.compile(r"""\s*cat\s*<<-?\s*(['"]?)(\w+)\1[ \t]*\n(.*)\n\s*\2\s*""", re.DOTALL)
PRINTED_WORDS = re.compile(r"""\s*printf (['"])%([qs]) \1 ("?\$\{?[\w@]+(\[@\])?\}?"?)\s*""")


class Piece(NamedTuple):
    text: str | None  # None parts two words.
    place: Place
    is_literal: bool = False


class Expander:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.variables: Variables = {"@": []}

    def words(self, text: str, place: Place, *, splits: bool = True) -> list[Word]:
        """`splits` is whether the value of an unquoted variable falls apart at its spaces."""
        found: list[Word] = []
        parts: list[Piece] = []
        for piece in (*self._pieces(text, place, quoted=False, splits=splits), Piece(None, place)):
            if piece.text is not None:
                parts.append(piece)
            elif parts:
                written = next((part for part in parts if part.is_literal), parts[-1])
                found.append(Word("".join(part.text or "" for part in parts), written.place))
                parts = []
        return found

    def string(self, text: str, place: Place) -> str:
        return " ".join(word.text for word in self.words(text, place, splits=False))

    def document(self, text: str, place: Place) -> str:
        """A here-document, in which quotes are plain characters."""
        pieces = self._pieces(text, place, quoted=True, splits=False)
        return "".join(" " if piece.text is None else piece.text for piece in pieces)

    def number(self, expression: str, place: Place) -> int | None:
        self.budget.spend(5 + min(len(expression), MAX_EXPRESSION_CHARACTERS) / 2)
        return calculate(self.string(expression, place), lambda name: self._number_in(name, place))

    def _number_in(self, name: str, place: Place) -> int | None:
        text = next((word.text for word in self.variables.get(name, ())), "")
        return None if text == name else self.number(text.replace("$", HIDDEN), place)

    def _pieces(self, text: str, start: Place, *, quoted: bool, splits: bool) -> Iterator[Piece]:
        at, place, starts_word = 0, start, True
        while found := TOKEN.match(text, at):
            token, at, inner = found[0], found.end(), ""
            if token in CLOSERS and not (quoted and token in "\"'") and token != "(":
                end = self._closing(text, found.start() + min(2, len(token)), CLOSERS[token])
                inner, at = text[at:end], end + 1
            elif token[0] == "#" and starts_word and not quoted:
                at = end if (end := text.find("\n", at)) >= 0 else len(text)
                continue
            self.budget.spend(characters=at - found.start())

            if token[0] == "\\":
                if token != "\\\n":
                    yield Piece(token if quoted and token[-1] not in '$`"\\' else token[-1], place, True)
            elif token[0] == "`" or (token[0] == "$" and len(token) > 1):
                yield from self._spread(self._value(token, inner, place), place, splits and not quoted)
            elif quoted:
                yield Piece(token, place, True)
            elif token == '"':
                yield from (
                    self._pieces(inner, place, quoted=True, splits=False) if inner else [Piece("", place)]
                )
            elif token[0] == "~" and starts_word and token[1:2] in ("", "/"):
                yield Piece(hide("~", UNSET) + token[1:], place, True)
            elif token != "$" or text[at : at + 1] != "'":
                yield Piece(None if token.isspace() else inner if token == "'" else token, place, True)

            starts_word = token.isspace() or (starts_word and token == "\\\n")
            if lines := text.count("\n", found.start(), at):
                place = Place(place.file, place.line + lines)

    def _closing(self, text: str, start: int, closer: str) -> int:
        if closer == "'":
            return end if (end := text.find("'", start)) >= 0 else len(text)
        awaited = [closer]
        for found in BRACKET.finditer(text, start):
            self.budget.spend(0.2)
            token, inside = found[0], awaited[-1]
            if token == inside:
                awaited.pop()
                if not awaited:
                    return found.start()
            elif token in OPENS_WITHIN[inside]:
                awaited.append(CLOSERS[token])
        return len(text)

    def _spread(self, values: list[Word], place: Place, splits: bool) -> Iterator[Piece]:
        for index, (text, written) in enumerate(values):
            self.budget.spend(characters=len(text))
            if index:
                yield Piece(None, place)
            for part in re.findall(r"\s+|\S+", text) if splits else [text]:
                self.budget.spend(0.5)
                yield Piece(None if splits and part.isspace() else part, written)

    def _value(self, token: str, inner: str, place: Place) -> list[Word]:
        if token in ("$((", "$["):
            number = self.number(inner.removesuffix(")") if token == "$((" else inner, place)
            return [Word(hide(f"{token}{inner}{CLOSERS[token]}") if number is None else str(number), place)]
        if token not in ("$(", "`"):
            return self._parameter(inner if token == "${" else token[1:], place)
        if inner.lstrip().startswith("#"):  # The way to put a comment among continued lines.
            return []
        if inner.lstrip().startswith("expr "):
            return self._value("$[", inner.lstrip().removeprefix("expr "), place)
        if printed := PRINTED_WORDS.fullmatch(inner):
            join = shlex.join if printed[2] == "q" else " ".join
            return [Word(join(word.text for word in self.words(printed[3], place)), place)]
        if text := len(inner) < 2**15 and QUOTED_TEXT.fullmatch(inner):
            return [Word(text[3] if text[1] else self.document(text[3], place), place)]
        return [Word(hide(f"$({inner})"), place)]

    def _parameter(self, spelling: str, place: Place) -> list[Word]:
        hidden = [Word(hide(f"${spelling}"), place)]
        if not (found := PARAMETER.fullmatch(spelling)):
            return hidden
        prefix, name, index, sign, operand = found.groups()
        values = self._look_up(name, index, place)
        text, is_array = " ".join(word.text for word in values or ()), index in ("@", "*")
        self.budget.spend(len(values or ()) / 10, len(text))
        if prefix == "!" and is_array:
            return [Word(str(key), place) for key in self._table(name) or range(len(values or ()))]
        if prefix == "!":
            return self._look_up(text, None, place) or hidden
        if prefix == "#":  # A command's output may be any number of words.
            has_gap = any(word.text[:1] == word.text[-1:] == HIDDEN for word in values or ())
            count = len(values or ()) if is_array else len(without_unset(text))
            return hidden if (has_gap if is_array else HIDDEN in text) else [Word(str(count), place)]

        is_missing = values is None or (sign.startswith(":") and not without_unset(text))
        match sign.removeprefix(":"):
            case "-" | "=" if is_missing:
                values = [Word(self.string(operand, place), place)]
                if sign.endswith("="):
                    self.variables[name] = values
                return values
            case "+":
                return [] if is_missing else self.words(operand, place, splits=False)
        if values is None:
            return [Word(hide(f"${name}", UNSET), place)]
        if sign.removeprefix(":") in ("-", "=", "?") or sign in ("", "@Q"):
            return [Word(text, place)] if "*" in (name, index) else values
        if sign == ":":
            return self._slice(values if "@" in (name, index) else text, name, operand, place) or hidden
        edited = (self._edit(word.text, sign, operand, place) for word in values)
        return [hidden[0] if each is None else Word(each, place) for each in edited]

    def _table(self, name: str) -> dict[str, Word]:
        self.budget.spend(len(self.variables) / 20)
        start = f"{name}["
        return {k[len(start) : -1]: v[0] for k, v in self.variables.items() if k.startswith(start) and v}

    def _look_up(self, name: str, index: str | None, place: Place) -> list[Word] | None:
        arguments = self.variables.get("@", [])
        if name in ("@", "*", "#"):
            return [Word(str(len(arguments)), place)] if name == "#" else arguments
        if name in ("?", "$", "!"):
            return [Word(hide(f"${name}"), place)]
        if re.fullmatch(r"[1-9][0-9]{0,3}", name):
            return arguments[int(name) - 1 : int(name)] or None
        values = self.variables.get(name)
        if index in ("@", "*"):
            return values or list(self._table(name).values()) or values
        if index and (entry := self.variables.get(f"{name}[{self.string(index, place)}]")):
            return entry
        position = self.number(index, place) if index else 0
        if position is None:
            return [Word(hide(f"${name}[{index}]"), place)]
        return [values[position]] if values and -len(values) <= position < len(values) else None

    def _slice(self, whole: list[Word] | str, name: str, operand: str, place: Place) -> list[Word] | None:
        first, colon, count = operand.partition(":")
        start, length = self.number(first or "0", place), self.number(count, place) if colon else len(whole)
        if start is None or length is None or (isinstance(whole, str) and not is_known(whole)):
            return None
        part = whole[max(0, start - 1) if name == "@" else start :][:length]
        return [Word(part, place)] if isinstance(part, str) else part or [Word("", place)]

    def _edit(self, text: str, sign: str, operand: str, place: Place) -> str | None:
        if not is_known(text) or len(text) > MAX_EXPRESSION_CHARACTERS:
            return None
        if sign[0] in "^,":
            count = 1 if len(sign) == 1 else len(text)
            return (str.upper if sign[0] == "^" else str.lower)(text[:count]) + text[count:]
        if sign[0] == "/":
            sides = [*re.split(r"(?<!\\)/", operand, maxsplit=1), ""][:2]
            old, new = (self.string(side, place) if side.strip()[:1] not in "#" else side for side in sides)
            self.budget.spend(characters=len(text) * len(new))
            if not old or re.search(r"[*?\[]", old):
                return None
            plain = {"#": f"^{re.escape(old[1:])}", "%": f"{re.escape(old[1:])}$"}.get(old[0], re.escape(old))
            return re.sub(plain, lambda _: new, text, count=int(sign == "/"))
        pattern = self.string(operand, place)
        self.budget.spend(len(text) + len(pattern))
        for cut in sorted(range(len(text) + 1), reverse=sign in ("##", "%")):
            removed, kept = (text[:cut], text[cut:]) if sign[0] == "#" else (text[cut:], text[:cut])
            if matches(removed, pattern):
                return kept
        return text
