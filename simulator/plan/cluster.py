"""A number of GPUs of one type, and the best setup that has been found on them so far."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ..config import Config
from ..errors import Changes
from ..profile import Profile
from ..result.prediction import Prediction, predict
from ..search import Goal
from ..search.choices import Values
from ..search.explore import EVERY_KNOB, Explorer
from ..search.finalists import run_finalists
from ..search.goal import Figures
from ..search.pruning import prune
from ..search.space import Point, Space
from ..search.trials import Trials
from ..throughput.window import BUDGET_TURNS
from .offer import Offer
from .question import Question

# What has to be struck again when a setup moves to another number of GPUs.
SIZED_KNOBS = ("sampler_gpus", "sampler_tp", "off_policy", "trainer_tp")
ADAPTING_TRIALS, POLISHING_TRIALS = 24, 80
NEAR, NEAR_TRIALS = 1.3, 14  # A setup needs less work on a size within this factor of its own.
USUAL_TRIAL_TURNS = 100_000  # Dearer trials come in smaller numbers, down to a third.
NEAREST_SPLITS = 16


class WholeRunGoal(Goal):
    """A plan's speed counts the ramp and the pauses. Duration alone would reward discarding long rollouts."""

    def read(self, run: Prediction) -> Figures:
        rollouts = run.config.batch_size * run.config.group_size
        tokens = rollouts * float(run.timing.series["mean_response_tokens"].sum())
        return super().read(run)._replace(tokens_per_s=tokens / run.summary["duration_s"])


class Brief(NamedTuple):
    """All that a plan is given."""

    config: Config
    profile: Profile
    question: Question
    goal: Goal
    fix: Collection[str]
    only: Mapping[str, Sequence[object]]
    research: bool

    def offer(self, run: Prediction) -> Offer:
        return Offer(run, self.question, self.goal, self.profile)


class Cluster:
    """`glance`, `adapt` and `polish` work ever harder, and `prune` comes last. `offer` is None if nothing runs."""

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
        self.is_verified = self.is_explored = self.is_polished = self.is_pruned = False

    def glance(self) -> None:
        """The user's own setting and a search's openings, on a short window."""
        deque(self.screened.run([self.space.nearest_that_runs({}), *self.space.openings()]), maxlen=0)
        if any(self.screened):
            self._offer(self.screened.choose().point, budget_turns=0)

    def explore(self) -> None:
        """A search of its own, from nothing."""
        trials = self._trials(in_full=False)
        deque(Explorer(self.space, trials).explore(), maxlen=0)
        self.screened.by_point |= trials.by_point
        self.screened.turns += trials.turns
        self._verify(finalists=2)
        self.is_explored = self.is_polished = True

    def adapt(self, teacher: Point | None) -> None:
        """Start from another cluster's setup."""
        if not self.screened.by_point:
            self.glance()
        growth = self.gpus / teacher.config.gpus if teacher and teacher.config.gpu == self.gpu else 0
        self._refine(teacher, SIZED_KNOBS, NEAR_TRIALS if 1 / NEAR < growth < NEAR else ADAPTING_TRIALS, 1)

    def polish(self, teacher: Point | None) -> None:
        if not self.is_verified:
            self.adapt(teacher)
        self._refine(teacher, EVERY_KNOB, POLISHING_TRIALS, finalists=2)
        self.is_polished = True

    def prune(self) -> None:
        """Undo the changes that don't earn their place, unless the question needs them."""
        deque(prune(self.space, self.screened), maxlen=0)
        self._verify()
        deque(prune(self.space, self.verified, self.screened), maxlen=0)
        self._offer(self.verified.choose().point)
        self.is_pruned = True

    def prefer_own_setting(self) -> None:
        """For a question that it answers as well, since it changes the least."""
        own = self.space.nearest_that_runs({})
        if own and (trial := self.verified.get(own)) and trial.meets_goal and trial.suffices:
            self._offer(own)

    def _carry_over(self, teacher: Point) -> Iterator[Values]:
        """Its setup, in each placement."""
        choices, known = self.space.choices, teacher.values
        # Another type of GPU may lack a format, and a smaller cluster a size of replica.
        values = {name: known[name] for name in choices.free if known[name] in choices.of(name)}
        if known["staleness_rule"] != "admit":  # As many rollouts run at once, so that they grow no staler.
            most = known["max_concurrent"] * teacher.config.gpus / self.gpus
            values["max_concurrent"] = min(choices.of("max_concurrent"), key=lambda each: abs(each - most))
        share = known["sampler_gpus"] / teacher.config.gpus if known["placement"] == "split" else 0.5
        # A framework refuses many splits, since the batch must divide among the trainer's ranks.
        splits = sorted(choices.of("sampler_gpus"), key=lambda gpus: abs(gpus - share * self.gpus))
        for placement in choices.of("placement"):
            tried = splits[: NEAREST_SPLITS if placement == "split" else 1]
            hints = (values | {"placement": placement, "sampler_gpus": gpus} for gpus in tried)
            yield from islice(filter(self.space.settle, hints), 1)

    def _refine(self, teacher: Point | None, names: Sequence[str], trials: int, finalists: int) -> None:
        done = len(self.screened.by_point)
        affordable = USUAL_TRIAL_TURNS * done / max(self.screened.turns, 1)
        explorer = Explorer(self.space, self.screened, done + round(trials * min(max(affordable, 1 / 3), 1)))
        deque(explorer.refine(self._carry_over(teacher) if teacher else (), names), maxlen=0)
        self._verify(finalists)

    def _verify(self, finalists: int = 1) -> None:
        verified = self.verified
        deque(run_finalists(self.screened, verified, finalists), maxlen=0)
        self.is_verified, self.point, self.offer = True, None, None
        if not any(verified):
            return
        # The pick gives up a little speed for fewer changes, which a deadline may not allow.
        if not verified.choose().suffices and (safe := [each for each in self.screened if each.meets_goal]):
            verified.get(max(safe, key=lambda each: each.figures.tokens_per_s).point)
        self._offer(verified.choose().point)

    def _offer(self, point: Point, budget_turns: float = BUDGET_TURNS) -> None:
        run = predict(point.config, self.brief.profile, budget_turns=budget_turns)
        self.point, self.offer = point, self.brief.offer(run)

    def _trials(self, *, in_full: bool) -> Trials:
        brief = self.brief
        return Trials(
            brief.goal, brief.profile, in_full=in_full, suffices=lambda run: brief.offer(run).overrun <= 1
        )
