"""What a script's commands do to its state, and which of them start a run. None is ever executed."""

import re
from collections.abc import Callable
from functools import partial
from itertools import takewhile, zip_longest
from pathlib import PurePosixPath
from typing import NamedTuple

from . import slurm
from .expansion import Variables
from .statements import ARGUMENT, Jump, Redirects, Statements, Status
from .syntax import Script
from .text import Budget, Place, Word, hide, is_known, known_end, shown

MAX_NESTING = 16
SCRIPT = re.compile(r"\S*\.(sh|bash|sub|slurm|sbatch)")
# These may mention a command or a script, and don't start it.
BYSTANDER = re.compile("echo|printf|cat|tee|cp|mv|rm|chmod|pkill|pgrep|grep|sed|wget|trap")
MODEL_FILE = "source"  # Among the variables: the last file sourced from a folder of models' arguments.

# Takes a path as written and the file that names it. The word holds the content, from line 1 of its file.
FindFile = Callable[[str, str], Word | None]


class Call(NamedTuple):
    words: list[Word]
    variables: Variables


class Shell(Statements):
    def __init__(
        self, budget: Budget, find: FindFile, signature: re.Pattern[str], *, doubts_environment: bool
    ) -> None:
        super().__init__(budget, doubts_environment=doubts_environment)
        self._find, self._is_launch, self._depth = find, signature.search, 0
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
        # Options given to sbatch outrank the file's own.
        self.variables = slurm.job_variables(slurm.directives(*source)) | self.variables
        self.budget.spend(len(self.variables) / 20)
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
            if not self.calls:
                self._start_commands_in([value[0] for value in self.variables.values() if value])

    def test(self, words: list[Word], *, is_double: bool) -> Status:
        match words:
            case [("-f" | "-e" | "-r", _), (path, place)] if path.endswith((".sh", ".env")):
                return True if self.find(path, place.file) else None  # It is about to be sourced.
            case [("-v", _), (name, _)]:
                return name in self.variables
        return super().test(words, is_double=is_double)

    def command(self, words: list[Word], redirects: Redirects) -> Status:
        given, target, appends, _ = redirects
        (name, place), arguments = words[0], words[1:]
        texts = [word.text for word in arguments]
        match name:
            case _ if name in self.functions:
                return self._call(partial(self.run, *self.functions[name]), arguments)
            case "true" | ":" | "false":
                return name != "false"
            case "test":
                return self.test(arguments, is_double=False)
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
                self._take_input(name, texts, given or Word(hide(f"{name} {texts[-1]}"), place))
            case "printf" if texts[:1] == ["-v"] and texts[1:]:
                self.variables[texts[1]] = [Word(hide(f"${texts[1]}"), place)]
            case "eval":
                self.read(Word(" ".join(texts), place))
            case "source" | "." if arguments:
                self._source(arguments[0], arguments[1:] or self.variables["@"])
            case "cat" | "tee" if given and (path := target or "".join(texts[-1:])):
                file = PurePosixPath(path).name
                earlier = self._written.get(file) if appends else None
                self._written[file] = Word(earlier.text + given.text, earlier.place) if earlier else given
                self.budget.spend(characters=len(self._written[file].text))
            case _ if ARGUMENT.fullmatch(name):
                self.strays += words
            case _ if not BYSTANDER.fullmatch(name):
                with self.subshell():
                    self._program(words, given)
        return None

    def _take_input(self, command: str, arguments: list[str], given: Word) -> None:
        """`read` or `mapfile`. Its names come last, and the last name takes the rest."""
        self.budget.spend(len(given.text) / 5)
        names = [*takewhile(str.isidentifier, reversed(arguments))][::-1] or ["REPLY"]
        separator = "".join(word.text for word in self.variables.get("IFS", ())).strip() or None
        if command != "read" or any(re.fullmatch(r"-[a-z]?a[a-z]?", each) for each in arguments):
            parts = given.text.split(separator) if command == "read" else given.text.splitlines()
            self.variables[names[-1]] = [Word(part, given.place) for part in parts]
            return
        parts = given.text.split(separator, len(names) - 1)
        for name, part in zip_longest(names, parts, fillvalue="" if is_known(given.text) else given.text):
            self.variables[name] = [Word(part, given.place)]

    def _call(self, body: Callable[[], Status], arguments: list[Word]) -> Status:
        """A function, or a sourced file."""
        if len(self.shadowed) > MAX_NESTING:
            return None
        with self.scope() as shadowed:
            if arguments is not self.variables["@"]:
                shadowed["@"], self.variables["@"] = self.variables["@"], arguments
            try:
                return body()
            except Jump as jump:
                if jump.word == "return":
                    return jump.status
                raise

    def _source(self, path: Word, arguments: list[Word]) -> None:
        if "models/" in path.text:
            self.variables[MODEL_FILE] = [path]
        if source := self.find(path.text, path.place.file):
            self._call(partial(self.read, source), arguments)
        elif not re.search(r"(activate|conda\.sh|bashrc|profile)$", path.text):
            self.unread.append(Word(f"source {shown(path.text)}", path.place))

    def _program(self, words: list[Word], given: Word | None) -> None:
        self.budget.spend(len(self.variables) / 10, sum(len(word.text) for word in words) * 5)
        if words[0].text in ("sbatch", "salloc"):
            self.variables |= slurm.job_variables([Word(" ".join(w.text for w in words), words[0].place)])
        for text, place in words:  # As `env`, `docker run -e` and `sbatch --export` pass them on.
            is_list = text.startswith(("--export=", "ALL,"))
            pairs = text.removeprefix("--export=").split(",") if is_list else [text]
            self.set_pairs([Word(pair, place) for pair in pairs if re.match(r"[A-Z][A-Z\d_]*=", pair)])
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
            may_launch = self._is_launch(word.text) or re.search(r"\$|\.sh\b", word.text)
            if may_launch and re.search(r"\s", word.text):
                calls, strays, errors = len(self.calls), len(self.strays), len(self.errors)
                with self.subshell():
                    self.read(word)
                if len(self.calls) == calls:  # It was other text.
                    del self.strays[strays:], self.errors[errors:]
