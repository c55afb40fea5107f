"""The whole-number expressions of `$((...))`, and the conditions of `[ ... ]`. None is an unknown answer."""

import ast
import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from .text import HIDDEN, is_known

MAX_EXPRESSION_CHARACTERS = 400
EXPRESSION = re.compile(rf"[\w\s()*/%+\-<>=!&|?:]{{0,{MAX_EXPRESSION_CHARACTERS}}}")
MAX_MAGNITUDE = 2**63
OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.RShift: operator.rshift,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Div: lambda left, right: abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1),
    ast.Pow: lambda left, right: left ** min(right, 64),
    ast.LShift: lambda left, right: left << min(right, 64),
    ast.And: lambda *sides: all(sides),
    ast.Or: lambda *sides: any(sides),
}
COMPARISONS = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
# The only regular expressions that are tried, since another could take for ever.
ALTERNATIVES = re.compile(r"(\^?)(?:\(([\w|-]++)\)|([\w-]++))(\$?)")


def calculate(expression: str, value_of: Callable[[str], int | None]) -> int | None:
    if not EXPRESSION.fullmatch(expression):
        return None
    # Python's grammar has the same precedence for these, under other spellings.
    python = re.sub(r"!(?!=)", " not ", " ".join(expression.split()))
    python = python.replace("&&", " and ").replace("||", " or ")
    python = re.sub(r"^([^?]*)\?([^?:]*):(.*)", r"(\2) if (\1) else (\3)", python)
    python = re.sub(r"\b[A-Za-z_]\w*", lambda name: _operand(name[0], value_of), python)
    try:
        return _evaluate(ast.parse(python.strip(), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError):
        return None


def _operand(name: str, value_of: Callable[[str], int | None]) -> str:
    return name if name in ("not", "and", "or", "if", "else") else f"({value_of(name)})"


def _evaluate(node: ast.AST) -> int:
    match node:
        case ast.Constant(int(value)):
            pass
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            value = OPERATORS[type(sign)](_evaluate(left), _evaluate(right))
        case ast.UnaryOp(sign, operand):
            value = OPERATORS[type(sign)](_evaluate(operand))
        case ast.BoolOp(sign, sides):
            value = OPERATORS[type(sign)](*map(_evaluate, sides))
        case ast.IfExp(condition, chosen, otherwise):
            value = _evaluate(chosen if _evaluate(condition) else otherwise)
        case _:
            raise ValueError(node)
    if abs(value) >= MAX_MAGNITUDE:
        raise ValueError(value)
    return int(value)


def negate(answer: bool | None) -> bool | None:
    return None if answer is None else not answer


def either(*answers: bool | None) -> bool | None:
    return True if True in answers else None if None in answers else False


def both(*answers: bool | None) -> bool | None:
    return negate(either(*map(negate, answers)))


def matches(text: str, pattern: str) -> bool | None:
    if pattern == "*":
        return True
    if not is_known(text + pattern) or max(len(text), len(pattern)) > MAX_EXPRESSION_CHARACTERS:
        return None
    return None if "(" in pattern else fnmatchcase(text, pattern)


def holds(words: list[str], *, is_double: bool) -> bool | None:
    """Only `[[ ... ]]` has patterns, and takes an empty number for 0. Files are the cluster's, so none is looked at."""
    part_holds = partial(holds, is_double=is_double)
    if ")" in words and "(" in words[: (end := words.index(")"))]:
        start = end - words[end::-1].index("(")
        inner = {True: "true", False: "", None: HIDDEN}[part_holds(words[start + 1 : end])]
        return part_holds([*words[:start], inner, *words[end + 1 :]])
    for signs, join in ((("||", "-o"), either), (("&&", "-a"), both)):
        if at := next((index for index, word in enumerate(words) if word in signs), 0):
            return join(part_holds(words[:at]), part_holds(words[at + 1 :]))
    match words:
        case ["!", *rest]:
            return negate(part_holds(rest))
        case ["-z", text]:
            return matches(text, "")
        case ["-n", text] | [text]:
            return negate(matches(text, ""))
        case [left, "=" | "==", right]:
            if is_double:
                return matches(left, right)
            return left == right if is_known(left + right) else None
        case [left, "!=", right]:
            return negate(part_holds([left, "=", right]))
        case [left, "=~", right] if found := ALTERNATIVES.fullmatch(right):
            head, tail = ("" if anchor else "*" for anchor in (found[1], found[4]))
            return either(*(matches(left, head + word + tail) for word in (found[2] or found[3]).split("|")))
        case [left, sign, right] if sign in COMPARISONS:
            if not is_double and "" in (left, right):
                return False
            if all(re.fullmatch(r"(-?[0-9]{1,18})?", side) for side in (left, right)):
                return bool(COMPARISONS[sign](int(left or 0), int(right or 0)))
    return None
