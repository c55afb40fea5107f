"""The configurations that a search may propose: within its choices, and such as someone could launch."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np

from ..config import KNOBS, Config
from ..config.conflicts import check_conflicts
from ..config.groups.precision import SIDES
from ..config.relevance import inactive_knobs
from ..errors import Changes, InputError
from ..frameworks import RESEARCH_CORRECTIONS, any_framework_runs, framework_fixes
from ..throughput.layout import Layout, plan_layout
from ..throughput.trainer.choice import LAYOUT_KNOBS, TrainerLayout, plan_trainer
from .choices import SEARCHED_KNOBS, Choices, Values, as_run

FOLLOWING = [name for name in SEARCHED_KNOBS if KNOBS[name].follows]
MOST_REPAIRS = 3
USUALLY_ON = ("cuda_graphs", "prefix_caching", "routing_replay")
OPENING_LAG = 6  # Enough to keep both sides busy, so that the split is chosen by their speeds.


@dataclass(frozen=True)
class Point:
    key: tuple[object, ...]
    values: Values = field(compare=False)  # Of every searched knob.
    changes: Changes = field(compare=False)  # Those that differ from the start's.
    pinned: Changes = field(compare=False)  # The changes, and what must not follow them.
    config: Config = field(compare=False)
    inactive: Collection[str] = field(compare=False)

    @cached_property
    def knobs(self) -> Changes:
        """To set on the start. A replica's size goes without saying if it would be chosen anyway."""
        if "sampler_tp" not in self.changes:
            with suppress(InputError):
                if plan_layout(self.config.replace(sampler_tp=None)).tp == self.config.sampler_tp:
                    return {name: value for name, value in self.pinned.items() if name != "sampler_tp"}
        return self.pinned


class Space:
    def __init__(
        self,
        start: Config,
        fix: Collection[str] = (),
        only: Mapping[str, Sequence[object]] | None = None,
        *,
        research: bool = False,
    ) -> None:
        self.start, self.research = start, research
        self.choices = Choices(start, fix, only or {}, research=research)
        self.home = self.choices.current | self.choices.home
        # Setting these leaves the trainer's layout to be chosen.
        self.released: Values = {name: None for name in LAYOUT_KNOBS if None in self.choices.of(name)}
        self._settled: dict[tuple[object, ...], Point | None] = {}
        self._offers_formats = cache(self._judge_formats)

    @property
    def size(self) -> int:
        """An upper bound, since some combinations are refused and some are the same point."""
        return math.prod(map(len, self.choices.free.values()))

    def every_point(self) -> Iterator[Point | None]:
        free = self.choices.free
        return (self.settle(dict(zip(free, each, strict=True))) for each in itertools.product(*free.values()))

    def format_pairs(self) -> Iterator[Values]:
        """Each format on both sides, where the errors of its weights cancel, and in the samplers alone."""
        samplers, trainers = map(self.choices.of, SIDES)
        pairs = [(one, other) for one in samplers for other in trainers if other in (one, "bf16")]
        if len(samplers) == 1 or not pairs or len(trainers) == 1:
            pairs = list(itertools.product(samplers, trainers))
        return (dict(zip(SIDES, pair, strict=True)) for pair in pairs if self._offers_formats(*pair))

    def openings(self) -> list[Point]:
        """One for each placement, with what usually helps. What doesn't is undone in the end."""
        of = self.choices.of
        wanted = self.released | {name: True for name in USUALLY_ON if True in of(name)}
        wanted["off_policy"] = min(of("off_policy"), key=lambda lag: abs(lag - OPENING_LAG))
        points = (self.nearest_that_runs(wanted | {"placement": each}) for each in of("placement"))
        return list(filter(None, points))

    def nearest_that_runs(self, wanted: Values) -> Point | None:
        """Like `settle`, but it also tries other splits, formats and lags."""
        if not roomiest_trainer(self.start).fits:
            return None
        splits = dict.fromkeys((self.home["sampler_gpus"], *self.spread_splits(2, 4, 1, 6, 0)))
        # Where the user's own lag conflicts, the longest never does.
        lags = [{}, {"off_policy": self.choices.of("off_policy")[-1]}]
        tries = (
            wanted | lag | formats | {"sampler_gpus": gpus}
            for lag in lags
            for formats in itertools.chain([{}], self.format_pairs())
            for gpus in splits
        )
        return next(filter(None, map(self.settle, tries)), None)

    def spread_splits(self, *eighths: int) -> list[int]:
        """The splits that are nearest to these shares of the GPUs."""
        splits = self.choices.of("sampler_gpus")
        return [splits[np.abs(8 * np.array(splits) - each * self.start.gpus).argmin()] for each in eighths]

    def settle(self, wanted: Values) -> Point | None:
        """The nearest point that runs, by way of the knobs that depend on others. None if there is none."""
        values = self.home | wanted
        key = tuple(values.values())
        if key not in self._settled:
            point = self._repair(dict(values))
            if point is None and (released := values | self.released) != values:
                point = self.settle(released)
            self._settled[key] = point
        return self._settled[key]

    def _repair(self, values: Values) -> Point | None:
        for _ in range(MOST_REPAIRS):
            if values["staleness_rule"] != "queue":
                self._cap("sync_interval", values["off_policy"] + 1, values)
            if not self._offers_formats(*(values[side] for side in SIDES)):
                return None
            if not (found := self._lay_out(values)):
                return None
            config, layout = found
            self._cap("max_concurrent", self._most_concurrent(config, layout), values)
            try:
                fixes = dict(framework_fixes(config))
            except InputError:
                return None
            if not fixes:
                return self._make_point(values, config, layout) if layout.trainer.fits else None
            if "sampler_tp" in fixes and not fixes["sampler_tp"]:  # `_lay_out` finds the nearest that fits.
                del fixes["sampler_tp"]
            if not self.choices.allow(fixes):
                return None
            values |= fixes
        return None

    def _judge_formats(self, sampler: str, trainer: str) -> bool:
        """What the user names is tried even if no framework runs it."""

        def runs(*pair: str) -> bool:
            formats = dict(zip(SIDES, pair, strict=True))
            return any_framework_runs(self.start.replace(**formats, **RESEARCH_CORRECTIONS))

        of, named = self.choices.of, self.choices.named
        if self.research or named.issuperset(SIDES) or runs(sampler, trainer):
            return True
        if "rollout_format" in named and trainer in (sampler, "bf16"):
            return not any(runs(sampler, each) for each in of("train_format"))
        if "train_format" in named and sampler in (trainer, "bf16"):
            return not any(runs(each, trainer) for each in of("rollout_format"))
        return False

    def _cap(self, name: str, most: float, values: Values) -> None:
        if values[name] > most:
            numbers = self.choices.of(name)
            values[name] = max((number for number in numbers if number <= most), default=numbers[0])

    def _lay_out(self, values: Values) -> tuple[Config, Layout] | None:
        """Take the nearest replica size that holds the model, and the nearest split that leaves no GPU idle."""
        wanted_tp, wanted_gpus = values["sampler_tp"] or 1, values["sampler_gpus"]
        sizes = {*self.choices.of("sampler_tp"), *[wanted_tp] * self.choices.allow({"sampler_tp": wanted_tp})}
        for tp in sorted(sizes, key=lambda tp: ((tp or 1) < wanted_tp, abs((tp or 1) - wanted_tp))):
            whole = (gpus for gpus in self.choices.of("sampler_gpus") if gpus % (tp or 1) == 0)
            gpus = min(whole, key=lambda gpus: abs(gpus - wanted_gpus), default=wanted_gpus)
            tried = values | {"sampler_tp": tp, "sampler_gpus": gpus}
            with suppress(InputError):
                config = self.start.replace(**tried)
                check_conflicts(config)
                layout = plan_layout(config)
                run = as_run(config, layout)
                moved = {name: run[name] for name in run if tried[name] not in (None, run[name])}
                if self.choices.allow(moved):
                    values |= tried | moved
                    return (config.replace(**moved) if moved else config), layout
        return None

    def _make_point(self, values: Values, config: Config, layout: Layout) -> Point:
        choices = self.choices
        inactive = inactive_knobs(config).keys() - {"sampler_ep"}  # A replica's size always sets that one.
        values |= {name: self.home[name] for name in inactive if name in values}
        # What the user set, and the search left to be chosen, is spelt out.
        spelt = values | {
            name: layout.knobs[name]
            for name in self.released
            if values[name] is None and choices.current[name] is not None
        }
        matters = [name for name in values if name not in inactive or name in choices.named]
        changes = {name: spelt[name] for name in matters if spelt[name] != choices.current[name]}

        knobs = dict(changes)
        config = self.start.replace(**knobs)
        for name in FOLLOWING if changes else ():
            if name in matters and spelt[name] not in (None, getattr(config, name)):
                knobs[name] = spelt[name]
                config = self.start.replace(**knobs)
        key, now = tuple(values.values()), values["max_concurrent"]
        # One that is at its cap follows the cap as other knobs move, or a longer lag would gain nothing.
        if not any(
            now < each <= self._most_concurrent(config, layout) for each in choices.of("max_concurrent")
        ):
            values["max_concurrent"] = max(now, self.home["max_concurrent"])
        return Point(key, values, changes, knobs, config, inactive)

    def _most_concurrent(self, config: Config, layout: Layout) -> float:
        """Where rollouts start freely, nothing else bounds their age."""
        if config.staleness_rule == "admit" or "max_concurrent" in self.choices.listed:
            return math.inf
        return (
            (config.off_policy + 1)
            * config.batch_size
            * config.group_size
            * config.oversampling
            / layout.replicas
        )


def roomiest_trainer(config: Config) -> TrainerLayout:
    """On every GPU, in any layout. If even that doesn't fit, nothing does."""
    return plan_trainer(config.replace(**dict.fromkeys(LAYOUT_KNOBS)), config.gpus)
