"""The names under which figures are logged, and how a logged key is recognised."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

UPDATES_DONE = "updates done"  # Not logged: how many optimizer updates had gone by when a step ended.

# By preference: `_step` counts calls to the logger, of which a step may make several.
STEP_KEYS = (
    *("step", "steps", "_step", "global_step", "training/global_step", "trainer/global_step"),
    *("iteration", "iter"),
)
# In long form, one key names the metric and another holds its value.
TAG_KEYS = ("tag", "metric", "metric_name", "key", "variable", "name")
VALUE_KEYS = ("value", "val", "metric_value", "simple_value", "scalar", "y")

MAX_KEY_CHARACTERS = 200
KEY = re.compile(r"[\w/().@-]+")


class Source(NamedTuple):
    """A field is the first of `names` that a step has, plus those of `addends` that the log has, `less` one."""

    names: tuple[str, ...]
    addends: tuple[str, ...] = ()
    less: str | None = None

    @property
    def metrics(self) -> tuple[str, ...]:
        return (*self.names, *self.addends, *filter(None, [self.less]))


def one_of(*names: str) -> Source:
    return Source(names)


@dataclass(frozen=True)
class Names:
    """What one framework calls the figures that we read."""

    framework: str
    sources: Mapping[str, Source]  # By the summary's field.
    passes: Mapping[str, tuple[str, ...]] = field(
        default_factory=dict
    )  # By knob, the timers that show it on.
    timers: str | None = None  # A pattern for every timer, so that one that we don't know is noticed.
    # A pattern for the timers that lie inside another, or are small work that counts as overhead.
    minor_timers: str | None = None
    look_alikes: Mapping[str, str] = field(default_factory=dict)  # Why each is not what it seems.
    endings: Mapping[str, str] = field(default_factory=dict)  # The metric of any key that ends so.
    async_prefix: str | None = None  # Any key that begins so shows that the run is fully asynchronous.
    step_key: str | None = None  # Preferred to `STEP_KEYS`.
    update_key: str | None = None
    by_update: tuple[str, ...] = ()  # Metrics that `update_key` numbers.

    @property
    def metrics(self) -> set[str]:
        return {name for source in self.sources.values() for name in source.metrics}.union(
            *self.passes.values()
        )


class Vocabulary:
    """The names of all frameworks, since a file doesn't say whose it is."""

    def __init__(self, everyones: Sequence[Names]) -> None:
        self.metrics = {UPDATES_DONE}.union(*(names.metrics for names in everyones))
        self.timers = re.compile("|".join(names.timers for names in everyones if names.timers))
        self.minor_timers = re.compile(
            "|".join(names.minor_timers for names in everyones if names.minor_timers)
        )
        self.step_times = {name for names in everyones for name in names.sources["step_time_s"].names}
        self.look_alikes = {name: why for names in everyones for name, why in names.look_alikes.items()}
        self.endings = {ending: name for names in everyones for ending, name in names.endings.items()}
        self.async_prefixes = [names.async_prefix for names in everyones if names.async_prefix]
        self.signs = {*self.look_alikes, *self.async_prefixes}  # Only their presence is kept.
        self.preferred_step_keys = [names.step_key for names in everyones if names.step_key]
        self.step_keys = [*self.preferred_step_keys, *STEP_KEYS]
        self.update_keys = [names.update_key for names in everyones if names.update_key]
        self.by_update = [name for names in everyones for name in names.by_update]
        self._remembered = lru_cache(4096)(self._look_up)  # A long log asks tens of millions of times.

    def recognise(self, key: str) -> str | None:
        """The metric, the sign or the unknown timer that a logged key stands for."""
        return self._remembered(key) if len(key) <= MAX_KEY_CHARACTERS else None

    def _look_up(self, key: str) -> str | None:
        key = key.strip().lower()
        for name in (key, re.sub(r"[\s()-]+", "_", key).strip("_").replace("_/", "/")):
            if name in self.metrics or name in self.signs:
                return name
        by_ending = [name for ending, name in self.endings.items() if key.endswith(ending)]
        is_timer = self.timers.fullmatch(key) and not self.minor_timers.fullmatch(key) and KEY.fullmatch(key)
        return next(iter(by_ending or filter(key.startswith, self.async_prefixes)), key if is_timer else None)

    def recognise_file_name(self, file_name: str) -> str | None:
        """The metric in a name such as `run-7-tag-timing_s_step (1).csv`. Any sign may stand for a slash."""
        stem = re.split(r"[/\\]", file_name.lower())[-1]
        stem = re.sub(r"( ?\(\d+\)| (- )?copy)?(\.(csv|tsv|txt|gz))*$", "", stem[-MAX_KEY_CHARACTERS:])
        tag = _words(stem.rpartition("tag-")[2])
        # A bare name must be the whole tag: `kl` also ends `actor_ppo_kl`.
        matches = [
            name
            for name in (*sorted(self.metrics), *self.look_alikes)
            if tag == _words(name) or ("/" in name and tag.endswith(_words(name)))
        ]
        by_ending = [name for ending, name in self.endings.items() if tag.endswith(_words(ending))]
        return max(matches or by_ending, key=len, default=None)


def _words(text: str) -> str:
    return "_" + "_".join(re.findall(r"[a-z0-9]+", text))
