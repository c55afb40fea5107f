"""A script's statements, from tree-sitter. The words within them are left to `expansion`."""

import re
import time

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from ...errors import InputError
from .text import Budget, Place

MAX_SCRIPT_BYTES = 2**17  # Without the lines that hold only a comment.
MAX_PARSE_S = 0.6  # Of this thread's CPU. Recovering from many errors can take quadratic time.
MAX_PIPES = 1000  # The parser's memory grows with the square of an unfinished pipeline's length.
CHUNK_BYTES = 256

BASH = Language(tree_sitter_bash.language())
# The grammar stumbles on some of these, so it is shown a plain variable of the same length.
EXPANSION = re.compile(rb"\$\{[^{}\n]{1,300}\}|`[ \t]*#[^`\n]{0,300}`")
# It also joins a continued line to what follows a blank one, and a shell doesn't.
DANGLING = re.compile(rb"\\(?=\n[ \t]*(?:\n|\Z))")


class Script:
    def __init__(self, text: str, start: Place, budget: Budget) -> None:
        self.start = start
        text = re.sub(r"(?m)\\[ \t]+$", r"\\", text)  # Spaces that an editor or a paste left.
        text = re.sub(r"(?m)^[ \t]*+#[^\n\"']*+$", "#", text)
        self.source = text.encode(errors="replace")
        if len(self.source) > MAX_SCRIPT_BYTES:
            raise InputError(
                f"It has over {MAX_SCRIPT_BYTES >> 10} KiB of commands, which is the limit. "
                "Give the launch command alone."
            )
        if text.replace("||", "").count("|") > MAX_PIPES:
            raise InputError(f"It has over {MAX_PIPES:,} pipes, which is the limit. Give the command alone.")
        budget.spend(20 + len(self.source) / 4)
        self.root = _parse(self.source)

    def text(self, first: Node, last: Node | None = None) -> str:
        return self.source[first.start_byte : (last or first).end_byte].decode(errors="replace")

    def place(self, node: Node) -> Place:
        return Place(self.start.file, self.start.line + node.start_point[0])

    def first_error(self) -> Place | None:
        node = self.root
        while inner := next((child for child in node.children if child.has_error), None):
            node = inner
        return self.place(node) if self.root.has_error else None


def _parse(source: bytes) -> Node:
    plain = DANGLING.sub(b" ", source) + b"\n"
    for _ in range(3):  # Innermost first.
        plain = EXPANSION.sub(lambda found: b"$".ljust(len(found[0]), b"v"), plain)
    deadline_s = time.thread_time() + MAX_PARSE_S

    def read(offset: int, _: object) -> bytes:
        return plain[offset : offset + CHUNK_BYTES] if time.thread_time() < deadline_s else b""

    tree = Parser(BASH).parse(read)
    if time.thread_time() >= deadline_s:
        raise InputError("It is too far from valid shell to be read. Give the launch command alone.")
    return tree.root_node
