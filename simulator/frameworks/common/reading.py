"""A framework's keys, and the looking up of their values, which remembers what each knob rests on."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ...catalogue.models import Model
from ...config import KNOBS, Config
from ...errors import InputError, quote
from ..launch.settings import Settings, scalar
from ..shell.text import Word, is_known, shown

MAX_NUMBER = 10**15


class Key(NamedTuple):
    name: str  # An override, a flag, or in capitals a variable of the environment.
    kind: type[Any]
    default: Any = None  # The framework's own.
    prefix: str = ""  # Hydra wants + for a key that the base file lacks, and ++ for one that it may lack.
    others: tuple[str, ...] = ()  # Its names in other versions.
    slurm: str = ""  # The job's variable that stands in, if its value can't be seen.
    is_required: bool = False


class Unknown(Exception):
    """The file doesn't tell a knob's value, and no default applies. The message says why."""


class Reading:
    def __init__(
        self,
        settings: Settings,
        readers: Mapping[str, Callable[["Reading"], Any]],
        defaults: dict[str, Any],
        given: dict[str, Any],
    ) -> None:
        """`given` holds knobs that are known already."""
        self.settings, self.given = settings, given
        self._readers, self._defaults = readers, defaults
        self.answers: dict[str, Any] = {}  # The user's, which others may follow where the file hides them.
        self._knobs: dict[str, Any] = {}
        self._reading = "model"
        self.sources: dict[str, list[str]] = {}  # For each knob, the keys asked for, by the name found.

    def __getitem__(self, key: Key) -> Any:
        value = self.raw(key)
        if isinstance(value, str) and not is_known(value):
            if not (job := self.settings.environment.get(key.slurm)):
                self.report_hidden(key)
                raise Unknown(
                    f"{key.name} is {shown(value[:200])}, which only running the script would tell."
                )
            value = job.value
            self.settings.warnings.append(
                f"{key.name} can't be seen, so the Slurm request's {value} stands in."
            )
        if value is None and key.is_required:
            raise Unknown(f"The file has no {key.name}.")
        return key.default if value is None else _as_kind(key, value)

    def raw(self, key: Key) -> Any:
        """With any hidden parts. None if it isn't stated."""
        name = self._name(key)
        if not name and self.settings.unread_parents and key.slurm in self.settings.environment:
            name = key.slurm
        self.sources.setdefault(self._reading, []).append(name or key.name)
        value = name and self.settings.value(name, self._defaults)
        if not isinstance(value, tuple):
            return value
        if key.kind is list:  # The words after a flag.
            return list(value)
        if key.kind is bool:
            return True
        return (value[0] if key.kind is str else scalar(value[0])) if value else None

    def report_hidden(self, key: Key) -> None:
        name = self._name(key) or key.name
        if entry := self.settings.entries.get(name) or self.settings.environment.get(name):
            self.settings.unknown.append(Word(f"{name}={self.raw(key)}", entry.place))

    def states(self, key: Key) -> bool:
        return self.raw(key) is not None

    def starts_from(self, *words: str) -> bool:
        """Whether the program's name, or that of a configuration which it loads, has one of these in it."""
        return any(word in name.rpartition("/")[2] for name in self.settings.recipe for word in words)

    def knob(self, name: str) -> Any:
        if name in self.given:
            return self.given[name]
        if name not in self._knobs:
            outer, self._reading = self._reading, name
            try:
                self._knobs[name] = self._checked(name, self._readers[name](self))
            except ZeroDivisionError:
                raise Unknown("A size that it depends on is 0.") from None
            except Unknown:
                if name not in self.answers:
                    raise
                self._knobs[name] = getattr(Config(**{name: self.answers[name]}), name)
            finally:
                self._reading = outer
        return self._knobs[name]

    @property
    def shape(self) -> Model:
        model = {name: self.given[name] for name in ("model", "custom_model") if name in self.given}
        if not model:
            raise Unknown("It depends on the model.")
        return Config(**model).model_shape

    def _name(self, key: Key) -> str | None:
        stated = self.settings.environment if key.name.isupper() else self.settings.entries
        found = [name for name in (key.name, *key.others) if name in stated]
        return next((name for name in found if stated[name].value is not None), found[0] if found else None)

    @staticmethod
    def _checked(name: str, value: Any) -> Any:
        if value is None or not KNOBS[name].bounds:
            return value
        try:
            return KNOBS[name].read(name, value, "integer" if isinstance(value, int) else "number")
        except InputError as error:
            raise Unknown(str(error)) from None


def _as_kind(key: Key, value: Any) -> Any:
    if isinstance(value, str) and key.kind is not str:
        value = scalar(value.strip())
    if key.kind is list:
        items = [str(item) for item in (value if isinstance(value, list) else [value])]
        return [item for item in items if is_known(item)]
    if key.kind is str and not isinstance(value, list):
        return str(value)
    if key.kind is bool and value in (0, 1):
        return bool(value)
    is_number = key.kind in (int, float) and type(value) in (int, float) and abs(value) < MAX_NUMBER
    if is_number and key.kind(value) == value:
        return key.kind(value)
    raise Unknown(f"{key.name} can't be {quote(value)}.")
