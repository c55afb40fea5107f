"""What a script's commands do to its state, and which of them start a run. None is ever executed."""

import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import NamedTuple

from . import slurm
from .expansion import Variables
from .statements import Jump, Redirects, Statements, Status
from .syntax import Script
from .text import Budget, Place, Word, hide, is_known, known_end, shown

MAX_NESTING = 16
SCRIPT = re.compile(r"\S*\.(sh|bash|sub|slurm|sbatch)")
ARGUMENT = re.compile(r"--[a-z][\w-]*(=.*)?|[+~]*\w+(\.\w+)+=.*", re.DOTALL)
# These may mention a command or a script, and don't start it.
BYSTANDERS = {
    "echo",
    "printf",
    "cat",
    "tee",
    "cp",
    "mv",
    "rm",
    "chmod",
    "pkill",
    "pgrep",
    "grep",
    "sed",
    "wget",
}

# Takes a path as written and the file that names it. The word holds the content, from line 1 of its file.
FindFile = Callable[[str, str], Word | None]


class Call(NamedTuple):
    words: list[Word]
    variables: Variables


class Shell(Statements):
    def __init__(
        self, budget: Budget, find: FindFile, is_launch: Callable[[str], bool], *, doubts_environment: bool
    ) -> None:
        super().__init__(budget, doubts_environment=doubts_environment)
        self._find, self._is_launch, self._depth = find, is_launch, 0
        self._written: dict[str, Word] = {}
        self.calls: list[Call] = []
        self.strays: list[Word] = []  # Arguments that stand where a command should.
        self.unread: list[Word] = []
        self.errors: list[Place] = []

    def find(self, path: str, near: str) -> Word | None:
        """A file that the script writes from a here-document, or else one beside it."""
        self.budget.spend(200)
        return self._written.get(PurePosixPath(path).name) or self._find(path, near)

    def read(self, source: Word) -> None:
        if self._depth >= MAX_NESTING:
            return
        self.variables |= slurm.job_variables(slurm.directives(*source))
        script = Script(*source, self.budget)
        self.errors += filter(None, [script.first_error()])
        self._depth += 1
        try:
            self.run(script, script.root)
        finally:
            self._depth -= 1

    def start(self, source: Word, arguments: list[Word]) -> None:
        """As a process of its own."""
        with self.subshell():
            name = [Word(source.place.file, source.place)]
            self.variables |= {"@": arguments, "0": name, "BASH_SOURCE": name}
            self.read(source)
            # A job script such as NeMo RL's ray.sub takes its command from a variable.
            self._start_commands_in(
                [value[0] for value in self.variables.values() if value and not self.calls]
            )

    def test(self, words: list[Word]) -> Status:
        match words:
            case [("-f" | "-e" | "-r", _), (path, place)] if path.endswith((".sh", ".env")):
                return True if self.find(path, place.file) else None  # It is about to be sourced.
        return super().test(words)

    def command(self, words: list[Word], redirects: Redirects) -> Status:
        given, target, _ = redirects
        (name, place), arguments = words[0], words[1:]
        texts = [word.text for word in arguments]
        match name:
            case _ if name in self.functions:
                return self._call(name, arguments)
            case "true" | ":" | "false":
                return name != "false"
            case "test":
                return self.test(arguments)
            case "let":
                return [self.count(text, place) for text in texts or ["0"]][-1]
            case "break" | "continue" | "return":
                raise Jump(name, texts == ["0"] if texts and is_known(texts[0]) else None)
            case "exit" if self.calls or self.doubtful_branches:  # Or it is for want of arguments.
                raise Jump(name)
            case "shift":
                self.variables["@"] = self.variables["@"][self.number(texts[0], place) if texts else 1 :]
            case "set" if "--" in texts:
                self.variables["@"] = arguments[texts.index("--") + 1 :]
            case "getopts":
                return False
            case "read" | "mapfile" | "readarray" if texts:
                self.variables[texts[-1]] = [given or Word(hide(f"{name} {texts[-1]}"), place)]
            case "eval":
                self.read(Word(" ".join(texts), place))
            case "source" | "." if arguments:
                self._source(arguments[0])
            case "cat" | "tee" if given and (path := target or "".join(texts[-1:])):
                self._written[PurePosixPath(path).name] = given
            case _ if ARGUMENT.fullmatch(name):
                self.strays += words
            case _ if name not in BYSTANDERS:
                self._program(words, given)
        return None

    def _call(self, name: str, arguments: list[Word]) -> Status:
        if len(self.shadowed) > MAX_NESTING:
            return None
        with self.scope() as shadowed:
            shadowed["@"], self.variables["@"] = self.variables["@"], arguments
            try:
                return self.run(*self.functions[name])
            except Jump as jump:
                if jump.word == "return":
                    return jump.status
                raise

    def _source(self, path: Word) -> None:
        if source := self.find(path.text, path.place.file):
            try:
                self.read(source)
            except Jump as jump:
                if jump.word != "return":
                    raise
        elif not re.search(r"(activate|conda\.sh|bashrc|profile)$", path.text):
            self.unread.append(Word(f"source {shown(path.text)}", path.place))

    def _program(self, words: list[Word], given: Word | None) -> None:
        self.budget.spend(len(self.variables) / 10, sum(len(word.text) for word in words) * 5)
        if words[0].text in ("sbatch", "salloc"):
            self.variables |= slurm.job_variables(
                [Word(" ".join(word.text for word in words), words[0].place)]
            )
        if self._is_launch(" ".join(word.text for word in words if not re.search(r"\s", word.text))):
            wrapper = next((at for at, word in enumerate(words) if SCRIPT.fullmatch(word.text)), None)
            if wrapper is None or not self._start_script(words[wrapper], words[wrapper + 1 :]):
                self.calls.append(Call(words, dict(self.variables)))
            return
        inline = [Word(word.text.removeprefix("--wrap="), word.place) for word in words[1:]]
        self._start_commands_in([*inline, *filter(None, [given])])
        for at, word in enumerate(words):
            if SCRIPT.fullmatch(known_end(word.text)) and not self._start_script(word, words[at + 1 :]):
                self._start_commands_in(self.variables.get("COMMAND", []))

    def _start_script(self, path: Word, arguments: list[Word]) -> bool:
        started = len(self.calls)
        if source := self.find(path.text, path.place.file):
            self.start(source, arguments)
        return len(self.calls) > started

    def _start_commands_in(self, words: list[Word]) -> None:
        """As `bash -c`, `srun`, `ssh` and `docker run` would."""
        for word in words:
            self.budget.spend(characters=5 * len(word.text))
            if re.search(r"\s", word.text) and (
                self._is_launch(word.text) or re.search(r"\$|\.sh\b", word.text)
            ):
                calls, strays, errors = len(self.calls), len(self.strays), len(self.errors)
                with self.subshell():
                    self.read(word)
                if len(self.calls) == calls:  # It was other text.
                    del self.strays[strays:], self.errors[errors:]
