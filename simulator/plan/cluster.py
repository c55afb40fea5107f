"""A number of GPUs of one type, and the best setup that has been found on them so far."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ..config import Config
from ..errors import Changes
from ..profile import Profile
from ..result.prediction import predict
from ..search import Goal
from ..search.choices import Values
from ..search.explore import EVERY_KNOB, Explorer
from ..search.finalists import run_finalists
from ..search.space import Point, Space
from ..search.trials import Trials
from ..throughput.window import BUDGET_TURNS
from .offer import Offer
from .question import Question

# What has to be struck again when a setup moves to another number of GPUs.
SIZED_KNOBS = ("sampler_gpus", "sampler_tp", "off_policy", "trainer_tp")
EXPLORING_TRIALS, ADAPTING_TRIALS, POLISHING_TRIALS = 160, 24, 80
USUAL_TRIAL_TURNS = 100_000  # Dearer trials come in smaller numbers, down to a third.
NEAREST_SPLITS = 16


class Brief(NamedTuple):
    """All that a plan is given."""

    config: Config
    profile: Profile
    question: Question
    goal: Goal
    fix: Collection[str]
    only: Mapping[str, Sequence[object]]
    research: bool


class Cluster:
    """Each of `glance`, `adapt` and `polish` works harder than the last. `offer` stays None if nothing runs."""

    def __init__(self, brief: Brief, gpu: str, gpus: int) -> None:
        self.brief, self.gpu, self.gpus = brief, gpu, gpus
        self.size: Changes = {"gpu": gpu, "gpus": gpus}
        config = brief.config
        if "sampler_gpus" in brief.fix:
            self.size["sampler_gpus"] = config.sampler_gpus
        elif "sampler_gpus" in config.model_fields_set and config.placement == "split":
            self.size["sampler_gpus"] = max(1, config.sampler_gpus * gpus // config.gpus)
        self.space = Space(config.replace(**self.size), brief.fix, brief.only, research=brief.research)
        self.screened, self.verified = self._trials(in_full=False), self._trials(in_full=True)
        self.point: Point | None = None
        self.offer: Offer | None = None
        self.is_adapted = self.is_polished = False

    def glance(self) -> None:
        """The user's own setting and a search's openings, on a short window."""
        deque(self.screened.run([self.space.nearest_that_runs({}), *self.space.openings()]), maxlen=0)
        if any(self.screened):
            self._offer(self.screened.choose().point, budget_turns=0)

    def explore(self) -> None:
        """A search of its own, for a cluster with no neighbour to learn from."""
        trials = self._trials(in_full=False)
        deque(Explorer(self.space, trials, EXPLORING_TRIALS).explore(), maxlen=0)
        self.screened.by_point |= trials.by_point
        self._verify()

    def adapt(self, neighbour: "Cluster") -> None:
        """Start from the neighbour's setup, in each placement."""
        assert neighbour.point
        choices, known = self.space.choices, neighbour.point.values
        # Another type of GPU may lack a format, and a smaller cluster a size of replica.
        values = {name: known[name] for name in choices.free if known[name] in choices.of(name)}
        share = known["sampler_gpus"] / neighbour.gpus if known["placement"] == "split" else 0.5
        # A framework refuses many splits, since the batch must divide among the trainer's ranks.
        splits = sorted(choices.of("sampler_gpus"), key=lambda gpus: abs(gpus - share * self.gpus))
        starts: list[Values] = []
        for placement in choices.of("placement"):
            tried = splits[: NEAREST_SPLITS if placement == "split" else 1]
            hints = (values | {"placement": placement, "sampler_gpus": gpus} for gpus in tried)
            starts += islice(filter(self.space.settle, hints), 1)
        self._refine(starts, SIZED_KNOBS, ADAPTING_TRIALS)

    def polish(self) -> None:
        self._refine([], EVERY_KNOB, POLISHING_TRIALS, finalists=3)
        self.is_polished = True

    def prefer_own_setting(self) -> None:
        """For a question that it answers as well, since it changes the least."""
        found = self.point, self.offer
        trials = self.verified.by_point
        deque(self.verified.run([own := self.space.nearest_that_runs({})]), maxlen=0)
        if not (own and trials[own] and self._offer(own).is_feasible):
            self.point, self.offer = found

    def _refine(self, starts: list[Values], names: Sequence[str], trials: int, finalists: int = 1) -> None:
        done = len(self.screened.by_point)
        affordable = USUAL_TRIAL_TURNS * done / max(self.screened.turns, 1)
        explorer = Explorer(self.space, self.screened, done + round(trials * min(max(affordable, 1 / 3), 1)))
        deque(explorer.refine(starts, names), maxlen=0)
        self._verify(finalists)

    def _verify(self, finalists: int = 1) -> None:
        deque(run_finalists(self.screened, self.verified, finalists), maxlen=0)
        self.is_adapted, self.point, self.offer = True, None, None
        if not any(self.verified):
            return
        self._offer(self.verified.choose().point)
        # The pick gives up a little speed for fewer changes, which a deadline may not allow.
        for trial in self.verified:
            if self.offer and not self.offer.is_feasible and trial.meets_goal:
                before = self.point, self.offer
                if not self._offer(trial.point).is_feasible:
                    self.point, self.offer = before

    def _offer(self, point: Point, budget_turns: float = BUDGET_TURNS) -> Offer:
        brief = self.brief
        run = predict(point.config, brief.profile, budget_turns=budget_turns)
        self.point, self.offer = point, Offer(run, brief.question, brief.goal, brief.profile)
        return self.offer

    def _trials(self, *, in_full: bool) -> Trials:
        return Trials(self.brief.goal, self.brief.profile, None, in_full=in_full)
