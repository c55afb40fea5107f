"""Finding good points on short windows, by turning one knob at a time.

A hard limit would stop a climb wherever it first touched it. So at first a climb pays for mismatch instead, little
far below the limit and more beyond, and can trade one knob's share of the margin for another's.
"""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

from .choices import SEARCHED_KNOBS, Values
from .moves import moves_along, step, strides_of
from .space import Point, Space
from .trials import Trial, Trials

USUAL_TRIALS = 190
MOST_TURNS = 60e6  # Of the engine's work, which ends the search of a very large run sooner.

# The weightier knobs come first, in case the budget cuts a climb short.
BALANCE = ("sampler_gpus", "off_policy")
SAMPLING = ("kv_format", "sampler_tp", "sampler_ep", "off_policy")
SCHEDULE = (
    *("importance_correction", "kv_format", "staleness_rule", *BALANCE),
    *("sampler_ep", "sampler_tp", "sync_interval", "staleness_rule"),
)
RECIPE = ("quantized_layers", "backward", "four_over_six", "macro_block_scaling", "rollout_correction")
EVERY_KNOB = tuple(dict.fromkeys(("placement", *BALANCE, "staleness_rule", *SEARCHED_KNOBS)))
STALENESS = ("off_policy", "max_concurrent")
RIVAL_FORMATS, MOST_RIVALS = 2, 24
WORTH_PAYING = 1.03  # The least gain for which a move is tried again with less lag.
# A change of one of these can look bad until the rest has been tuned for it.
KIND = ("placement", "staleness_rule", "sampler_tp", "train_format")

# In shares of the speed.
PRICE_OF_MISMATCH = 0.45  # At the limit, 1% more mismatch must buy so many percent of speed.
PRICE_OF_REWARD = 10  # The same for each 1% of reward under the least that is allowed.
TOLL_OF_A_CHANGE = 0.004  # Less than its price in the end, since it may open the way to another.
LOG_SPEED_OF_A_MISS = -100  # Below that of any run that reaches its target.

Price = Callable[[Trial], float]
Climb = Generator[Trial, None, Trial]  # It yields each new trial, and returns where it ends.


def free(_: Trial) -> float:
    return 0


def gentle(trial: Trial) -> float:
    """Reward counts too, so that it isn't given up for next to nothing."""
    return (
        PRICE_OF_MISMATCH * trial.load**3 / 3 + PRICE_OF_REWARD * trial.shortfall - trial.figures.final_reward
    )


def hard(trial: Trial) -> float:
    """Past the limits, a step back that keeps most of the speed is still the better one."""
    return 0 if trial.meets_goal else 1 + math.log(max(trial.load, 1)) * 2 + PRICE_OF_REWARD * trial.shortfall


def _kind(trial: Trial) -> tuple[object, ...]:
    return tuple(trial.point.values[name] for name in KIND)


class Explorer:
    """Each stage ends by the share of the budget given as `until`, so that the later ones get their turn."""

    def __init__(self, space: Space, trials: Trials, most_trials: int | None = None) -> None:
        self.space, self.trials, self.most_trials = space, trials, most_trials or USUAL_TRIALS

    @property
    def spent(self) -> float:
        return min(1, max(len(self.trials.by_point) / self.most_trials, self.trials.turns / MOST_TURNS))

    def explore(self) -> Iterator[Trial]:
        own = yield from self._try([self.space.nearest_that_runs({})])
        if self.space.size <= self.most_trials:
            yield from self._try(self.space.every_point())
            return
        openings = (yield from self._try(self.space.openings())) or own
        if not (schedules := (yield from self._pass_each(openings, SCHEDULE, until=0.27))):
            return
        # Another format shifts the balance, so it can look bad until that has been struck again.
        formats = yield from self._try(self._after(schedules[0], self.space.format_pairs()))
        formats = [
            each for each in self._best_first(formats, gentle) if each.point.config.sampler_precision.weights
        ]
        yield from self._pass_each(formats[:RIVAL_FORMATS], (*RECIPE, *BALANCE), until=0.41)
        for rival in self._rivals():
            rival = yield from self._pass(rival, EVERY_KNOB, gentle, until=min(self.spent + 0.29, 1))
            yield from self._follow_the_ridge(until=0.8)
            for trial in (self._leader(gentle), rival):
                yield from self._climb(trial, ("off_policy", *SCHEDULE), hard, until=1)
                yield from self._climb(self._leader(hard), EVERY_KNOB, hard, until=1)

    def refine(self, hints: Iterable[Values], names: Sequence[str]) -> Iterator[Trial]:
        """From the best of the hints and of what has run, along these knobs alone."""
        hinted = yield from self._try(map(self.space.settle, hints))
        for trial in self._best_first(hinted, free)[:1]:
            yield from self._back_off(trial)
        # A split that is out of balance would lose to colocation, or to a plainer one, before it had a chance.
        splits = [each for each in hinted if each.point.config.placement == "split" and each.meets_goal]
        for trial in splits or self._best_split(hard):
            yield from self._climb(trial, ("sampler_gpus",), hard, until=1)
        if any(self.trials):
            yield from self._climb(self._leader(hard), names, hard, until=1)

    def _back_off(self, trial: Trial) -> Iterator[Trial]:
        """A setup that was tuned to the limit elsewhere can be just past it here."""
        while not trial.meets_goal:
            moves = [move for name in STALENESS for move in step(self.space, trial.point, name, -1)]
            found = yield from self._try(self._after(trial, moves))
            if not (safer := [each for each in found if each.load < trial.load]):
                return
            trial = self._best_first(safer, hard)[0]

    def _rivals(self) -> Iterator[Trial]:
        """The best of each kind, and then any other, while there is budget. With few locks it lasts for the first."""
        kinds: set[tuple[object, ...]] = set()
        points: set[Point] = set()
        while self.spent < 0.97 and len(points) < MOST_RIVALS:
            left = [each for each in self._best_first(list(self.trials), gentle) if each.point not in points]
            if not left:
                return
            trial = next((each for each in left if _kind(each) not in kinds), left[0])
            kinds.add(_kind(trial))
            points.add(trial.point)
            yield trial

    def _follow_the_ridge(self, until: float) -> Iterator[Trial]:
        """Where the two sides are in balance, neither gains alone. So move the split first, and tune for it."""
        longest = strides_of(self.space, "sampler_gpus")[0]
        for trial in self._best_split(gentle):
            for stride, names in (-longest, SAMPLING), (longest, ("backward",)):
                before = None
                while trial is not before and self.spent < until:
                    before, moves = trial, step(self.space, trial.point, "sampler_gpus", stride)
                    for moved in (yield from self._try(self._after(trial, moves))):
                        tuned = yield from self._pass(moved, names, gentle, until)
                        trial = self._best_first([trial, tuned], gentle)[0]

    def _pass_each(
        self, trials: list[Trial], names: Sequence[str], until: float
    ) -> Generator[Trial, None, list[Trial]]:
        begun, ends = self.spent, []
        for count, trial in enumerate(trials, 1):
            share = begun + (until - begun) * count / len(trials)
            ends.append((yield from self._pass(trial, names, gentle, share)))
        return self._best_first(ends, gentle)

    def _climb(self, trial: Trial, names: Sequence[str], price: Price, until: float) -> Iterator[Trial]:
        while (better := (yield from self._pass(trial, names, price, until))) is not trial:
            trial = better

    def _pass(self, trial: Trial, names: Sequence[str], price: Price, until: float) -> Climb:
        """Each knob in turn, for as long as it helps."""
        for name in names:
            for stride in strides_of(self.space, name):
                before = None
                while trial is not before and self.spent < until:
                    before, moves = trial, moves_along(self.space, trial.point, name, stride)
                    found = yield from self._try(self._after(trial, moves))
                    trial = self._best_first([trial, *found], price)[0]
                    if trial is before and found and name != "off_policy":
                        trial = yield from self._pay_with_lag(trial, self._best_first(found, free)[0], price)
        return trial

    def _pay_with_lag(self, trial: Trial, rival: Trial, price: Price) -> Climb:
        """A rival that is faster but past the risk limit may stay ahead with less lag."""
        speed, lags = self.trials.goal.speed, self.space.choices.of("off_policy")
        while rival.load > max(1, trial.load) and speed(rival.figures) > WORTH_PAYING * speed(trial.figures):
            lag = rival.point.config.off_policy
            less = max((each for each in lags if each < lag and each <= 1 + lag / rival.load), default=lag)
            found = yield from self._try(self._after(rival, [{"off_policy": less}]))
            if not found or found[0].point.config.off_policy >= lag:
                break
            rival = found[0]
        return self._best_first([trial, rival], price)[0]

    def _leader(self, price: Price) -> Trial:
        return self._best_first(list(self.trials), price)[0]

    def _best_split(self, price: Price) -> list[Trial]:
        splits = [trial for trial in self.trials if trial.point.config.placement == "split"]
        return self._best_first(splits, price)[:1]

    def _after(self, trial: Trial, moves: Iterable[Values]) -> list[Point | None]:
        return [self.space.settle(trial.point.values | move) for move in moves]

    def _try(self, points: Iterable[Point | None]) -> Generator[Trial, None, list[Trial]]:
        """Returns those that were known already, too."""
        wanted = list(filter(None, points))
        yield from self.trials.run(wanted, self.most_trials)
        return list(filter(None, map(self.trials.by_point.get, wanted)))

    def _best_first(self, trials: list[Trial], price: Price) -> list[Trial]:
        def score(trial: Trial) -> float:
            speed = self.trials.goal.speed(trial.figures)
            log_speed = math.log(speed) if speed else LOG_SPEED_OF_A_MISS + 10 * trial.figures.peak_reward
            return log_speed - price(trial) - TOLL_OF_A_CHANGE * len(trial.point.changes)

        return sorted({trial.point: trial for trial in trials}.values(), key=score, reverse=True)
