"""Follows a script's control flow. Where only a real run could choose a branch, all are followed."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from tree_sitter import Node

from .arithmetic import both, either, holds, matches, negate
from .expansion import Expander, Variables
from .syntax import Script
from .text import Budget, Place, Word, hide, is_known, without_unset

MAX_ROUNDS = 64  # Of a loop. One that goes on is waiting for something.
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(?:\[([^=]*)\])?(\+?)=(.*)", re.DOTALL)
ARGUMENT = re.compile(r"--[a-z][\w-]*(=.*)?|[+~]*\w+(\.\w+)+=.*", re.DOTALL)
PAIR = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
COUNTING = re.compile(r"\s*+(\w++)\s*+(?:([-+*/]?)=(?!=)(.*)|([-+])\4\s*)", re.DOTALL)

Status = bool | None  # Whether a command succeeds. None is unknown.


class Redirects(NamedTuple):
    given: Word | None = None  # The text on a command's standard input.
    target: str | None = None  # The file that takes its output.
    appends: bool = False
    arguments: Sequence[Word] = ()  # Those written after a redirection.


PLAIN = Redirects()


class Jump(Exception):
    """`break`, `continue`, `return` or `exit`."""

    def __init__(self, word: str, status: Status = None) -> None:
        self.word, self.status = word, status


class Statements(Expander):
    def __init__(self, budget: Budget, *, doubts_environment: bool) -> None:
        """`doubts_environment` makes a test of an unset variable unknown, and not a test of an empty one."""
        super().__init__(budget)
        self.doubts_environment = doubts_environment
        self.doubtful_branches = 0  # That are being followed.
        self.functions: dict[str, tuple[Script, Node]] = {}
        self.shadowed: list[dict[str, list[Word] | None]] = [{}]  # By `local`, for each call under way.

    def command(self, words: list[Word], redirects: Redirects) -> Status:
        raise NotImplementedError

    def run(self, script: Script, node: Node, redirects: Redirects = PLAIN) -> Status:
        self.budget.spend(3)
        parts = [child for child in node.named_children if child.type != "comment"]
        match node.type:
            case "command":
                return self._simple(script, parts, redirects)
            case "variable_assignment":
                self.assign(script.text(node), script.place(node))
                return True
            case "declaration_command":
                return self._declare(script, node, parts)
            case "unset_command":
                for part in parts:
                    self._unset(self.string(script.text(part), script.place(part)), script.place(part))
                return True
            case "function_definition":
                self.functions[script.text(parts[0])] = script, parts[-1]
                return True
            case "test_command" | "compound_statement" if script.text(node.children[0]) == "((":
                return self.count(script.text(node)[2:-2], script.place(node))
            case "test_command":
                words = self.words(script.text(node), script.place(node), splits=False)
                return self.test(words[1:-1], is_double=words[0].text == "[[")
            case "negated_command":
                return negate(self._all(script, parts))
            case "list" if len(parts) == 2:
                last = partial(self.run, script, parts[1], redirects)
                return self._list(
                    self.run(script, parts[0]), any(c.type == "&&" for c in node.children), last
                )
            case "if_statement" | "elif_clause":
                return self._if(script, node.children)
            case "case_statement":
                subject = self._tested(self.string(script.text(parts[0]), script.place(node)))
                return self._case(script, subject, [part for part in parts if part.type == "case_item"])
            case "for_statement" | "while_statement" | "c_style_for_statement":
                return self._loop(script, node, parts[-1])
            case "redirected_statement":
                return self._redirected(script, parts)
            case "subshell":
                with self.subshell():
                    return self._all(script, parts)
                return None
        status = self._all(script, parts)
        return None if node.type == "pipeline" else status

    def _all(self, script: Script, nodes: Sequence[Node]) -> Status:
        status: Status = True
        for node in nodes:
            if node.is_named and node.type not in ("comment", "command_substitution", "process_substitution"):
                status = self.run(script, node)
        return status

    def _simple(self, script: Script, parts: list[Node], redirects: Redirects) -> Status:
        before = [part for part in parts if part.type == "variable_assignment"]
        rest = [part for part in parts if part.type != "variable_assignment"]
        if rest and rest[-1].type == "herestring_redirect":
            place = script.place(string := rest.pop())
            redirects = redirects._replace(given=Word(self.string(script.text(string)[3:], place), place))
        words = self.words(script.text(rest[0], rest[-1]), script.place(rest[0])) if rest else []
        words += redirects.arguments
        if not (before and words):
            self._all(script, before)
            return self.command(words, redirects) if words else True
        with self.scope() as shadowed:
            for part in before:
                name = script.text(part).partition("=")[0]
                shadowed.setdefault(name, self.variables.get(name))
                self.run(script, part)
            return self.command(words, redirects)

    def assign(self, spelling: str, place: Place) -> None:
        if not (found := ASSIGNMENT.fullmatch(spelling)):
            return
        name, index, adds, value = found.groups()
        if index is not None:
            key, items = self.string(index, place), self.variables.get(name, [])
            self.budget.spend(len(items) / 20)
            if re.fullmatch("[0-9]{1,4}", key) and (at := int(key)) <= len(items):
                self.variables[name] = [*items[:at], Word(self.string(value, place), place), *items[at + 1 :]]
                return
            name = f"{name}[{key}]"
        earlier = self.variables.get(name, []) if adds else []
        self.budget.spend(len(earlier) / 20)
        if value.startswith("("):
            self.variables[name] = items = [*earlier]
            for word in self.words(value[1:-1], place):
                if entry := re.fullmatch(r"(\[[^\]]*\])=(.*)", word.text, re.DOTALL):
                    self.variables[name + entry[1]] = [Word(entry[2], word.place)]
                else:
                    items.append(word)
        else:
            text = "".join(word.text for word in earlier[:1]) + self.string(value, place)
            self.budget.spend(characters=len(text))
            self.variables[name] = [Word(text, earlier[0].place if earlier else place), *earlier[1:]]

    def _unset(self, name: str, place: Place) -> None:
        if self.variables.pop(name, None) is None and "[" in name:  # Our arrays have no holes.
            self.assign(f"{name}={hide(f'unset {name}')}", place)

    def set_pairs(self, words: list[Word]) -> None:
        """Those of the form `NAME=value`, which are expanded already."""
        pairs = ((PAIR.fullmatch(text), place) for text, place in words)
        self.variables |= {pair[1]: [Word(pair[2], place)] for pair, place in pairs if pair}

    def _declare(self, script: Script, node: Node, parts: list[Node]) -> Status:
        for part in parts:
            spelling, place = script.text(part), script.place(part)
            if node.children[0].type == "local":
                name = spelling.partition("=")[0]
                self.shadowed[-1].setdefault(name, self.variables.get(name))
                if name == spelling:
                    self.variables.pop(name, None)
            if script.text(parts[0]) == "-n":  # An alias, through which either variable may change.
                for name in self.string(spelling, place).split("="):
                    self.variables[name] = [Word(hide(f"${name}"), place)]
            elif ASSIGNMENT.match(spelling):
                self.assign(spelling, place)
            else:  # As in export "NAME=value".
                self.set_pairs(self.words(spelling, place))
        return True

    def count(self, expression: str, place: Place) -> Status:
        """`((...))` or `let`, which may assign."""
        if found := COUNTING.fullmatch(re.sub(r"^\s*+(\+\+|--)(\w+)", r"\2\1", expression)):
            name, sign = found[1], found[2] or found[4]
            value = self.number(f"{name} {sign} ({found[3] or 1})" if sign else found[3], place)
            self.variables[name] = [Word(hide(expression) if value is None else str(value), place)]
        else:
            value = self.number(expression, place)
        return None if value is None else value != 0

    def test(self, words: list[Word], *, is_double: bool) -> Status:
        self.budget.spend(len(words) ** 2 / 10 + 20, sum(len(word.text) for word in words) * 20)
        return holds([self._tested(word.text) for word in words], is_double=is_double)

    def _tested(self, text: str) -> str:
        return text if self.doubts_environment else without_unset(text)

    def _list(self, first: Status, is_and: bool, second: Callable[[], Status]) -> Status:
        if first is None:
            return (both if is_and else either)(None, self._choose(None, second, lambda: None))
        return second() if first == is_and else first

    def _if(self, script: Script, nodes: Sequence[Node], later: Sequence[Node] = ()) -> Status:
        then = next((index for index, node in enumerate(nodes) if node.type == "then"), len(nodes))
        clauses = [node for node in nodes if node.type in ("elif_clause", "else_clause")] or later
        body = [node for node in nodes[then:] if not node.type.endswith("_clause")]

        def otherwise() -> Status:
            if clauses and clauses[0].type == "elif_clause":
                return self._if(script, clauses[0].children, clauses[1:])
            return self._all(script, clauses)

        return self._choose(self._all(script, nodes[:then]), partial(self._all, script, body), otherwise)

    def _case(self, script: Script, subject: str, items: list[Node]) -> Status:
        for index, item in enumerate(items):
            patterns = item.children_by_field_name("value")
            self.budget.spend(20 * len(patterns))
            fits = either(*(matches(subject, self.string(script.text(p), script.place(p))) for p in patterns))
            if fits is not False:
                body = partial(self._all, script, item.named_children[len(patterns) :])
                return self._choose(fits, body, partial(self._case, script, subject, items[index + 1 :]))
        return True

    def _choose(
        self, condition: Status, then: Callable[[], Status], otherwise: Callable[[], Status]
    ) -> Status:
        if condition is not None:
            return then() if condition else otherwise()
        before, outcomes, jumps = self.variables, [], []
        for branch in (then, otherwise):
            self.budget.spend(len(before) / 10)
            self.variables = dict(before)
            self.doubtful_branches += 1
            try:
                branch()
                outcomes.append(self.variables)
            except Jump as jump:
                jumps.append(jump)
            self.doubtful_branches -= 1
        if not outcomes:
            raise jumps[0]
        self.variables = _merge(outcomes[0], outcomes[-1], self.budget)
        return None

    def _loop(self, script: Script, node: Node, body: Node) -> Status:
        for _, goes_on in zip(range(MAX_ROUNDS), self._rounds(script, node), strict=False):
            before = dict(self.variables)
            self.budget.spend(len(before) / 20)
            try:
                self._choose(goes_on, partial(self.run, script, body), lambda: None)
            except Jump as jump:
                if jump.word == "break":
                    break
                if jump.word != "continue":
                    raise
            if not goes_on or (node.type == "while_statement" and self.variables == before):
                break
        return None

    def _rounds(self, script: Script, node: Node) -> Iterator[Status]:
        place, field = script.place(node), node.children_by_field_name
        if node.type == "for_statement":
            listed = field("value")
            words = self.words(script.text(listed[0], listed[-1]), place) if listed else self.variables["@"]
            for word in words:
                self.variables[script.text(field("variable")[0])] = [word]
                yield True
        while node.type == "while_statement":
            status = self._all(script, field("condition"))
            yield negate(status) if node.children[0].type == "until" else status
        steps = field("initializer")
        while node.type == "c_style_for_statement":
            for step in steps:
                self.count(script.text(step), place)
            yield both(*(self.count(script.text(test), place) for test in field("condition")))
            steps = field("update")

    def _redirected(self, script: Script, parts: list[Node]) -> Status:
        found = PLAIN
        for node in (inner for part in parts[1:] for inner in (part, *part.named_children)):
            if paths := node.children_by_field_name("destination"):
                words = self.words(script.text(paths[0], paths[-1]), script.place(node))
                # In a pasted command, `>` may be the terminal's prompt, or the end of a <placeholder>.
                is_path = bool(words) and not ARGUMENT.fullmatch(words[0].text)
                found = found._replace(arguments=[*found.arguments, *words[is_path:]])
                if is_path and (sign := node.children[0].type) in (">", ">>"):
                    found = found._replace(target=words[0].text, appends=sign == ">>")
            elif node.type == "heredoc_start":
                is_quoted = script.text(node)[0] in "'\"\\"
            elif node.type == "heredoc_body":
                text, place = script.text(node), script.place(node)
                found = found._replace(given=Word(text if is_quoted else self.document(text, place), place))
        status = self.run(script, parts[0], found)
        # The grammar puts the rest of a here-document's line inside it, as in `cat <<END | sbatch`.
        for node in (inner for part in parts[1:] for inner in part.named_children):
            if node.type == "pipeline":
                self.run(script, node.named_children[0], Redirects(found.given))
            elif node.prev_sibling and node.prev_sibling.type == "&&":
                self.run(script, node)
        return status

    @contextmanager
    def scope(self) -> Iterator[dict[str, list[Word] | None]]:
        self.shadowed.append({})
        try:
            yield self.shadowed[-1]
        finally:
            for name, value in self.shadowed.pop().items():
                self.variables.pop(name, None)
                if value is not None:
                    self.variables[name] = value

    @contextmanager
    def subshell(self) -> Iterator[None]:
        before = dict(self.variables)
        self.budget.spend(len(before) / 20)
        with suppress(Jump):
            yield
        self.variables = before


def _merge(one: Variables, other: Variables, budget: Budget) -> Variables:
    merged = one | other
    for name in merged:
        if (first := one.get(name, [])) is not (second := other.get(name, [])):
            budget.spend(characters=20 * sum(1 + len(word.text) for word in first + second))
            merged[name] = _agreed(first, second, hide(f"${name}, which depends on a condition"))
    return merged


def _agreed(first: list[Word], second: list[Word], doubt: str) -> list[Word]:
    """What two branches agree on. Arguments that only one of them adds keep their keys."""
    one, other = (
        [Word(part, w.place) for w in words for part in w.text.split()] for words in (first, second)
    )
    shared = len(list(takewhile(bool, (a.text == b.text for a, b in zip(one, other, strict=False)))))
    if shared == len(one) == len(other):
        return first or second
    ends = {word.text.rpartition("/")[2] for word in one + other}
    if len(one) == len(other) == len(ends) == 1:  # One model, in either of two folders.
        return [Word(f"{doubt}/{ends.pop()}", one[0].place)]
    doubted = {_doubt(text, doubt): place for text, place in one[shared:] + other[shared:]}
    words = [*one[:shared], *map(Word._make, doubted.items())]
    is_array = max(len(first), len(second)) > 1
    return words if is_array else [Word(" ".join(word.text for word in words), words[0].place)]


def _doubt(argument: str, doubt: str) -> str:
    key, equals, _ = argument.partition("=")
    return f"{key}={doubt}" if (equals or key.startswith("--")) and is_known(key) else doubt
