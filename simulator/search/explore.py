"""Finding good points: breed from the best so far, then try all around the leader and run the finalists in full."""

from collections.abc import Callable, Iterator
from itertools import islice

from .frontier import spread_frontier, undominated
from .moves import Moves
from .space import Point, Space
from .trials import Trial, Trials, turns_to_run

# Screening ends at the most trials, or once it has both the fewest and the usual work behind it.
MOST_TRIALS, FEWEST_TRIALS = 1200, 320
USUAL_TURNS, MOST_TURNS = 40e6, 400e6
SURVEY_SHARE, BREEDING_SHARE = 0.08, 0.8
GENERATION = 12
ATTEMPTS_PER_POINT = 40  # Most draws may be refused, or tried already.

FULL_RUN_TURNS = 8e6
MOST_FULL_RUNS, FEWEST_FULL_RUNS = 64, 6
WINDOW_ERROR = 0.015  # A window's throughput is rarely further off than this share.


class Explorer:
    def __init__(self, space: Space, trials: Trials, most_trials: int | None = None) -> None:
        self.space, self.trials, self.goal = space, trials, trials.goal
        self.moves = Moves(space, space.start.seed)
        self.asked_trials = most_trials
        affordable = int(FULL_RUN_TURNS / turns_to_run(space.start, space.start.steps))
        self.full_runs = min(max(affordable, FEWEST_FULL_RUNS), MOST_FULL_RUNS)

    @property
    def spent(self) -> float:
        """The share of the budget for screening."""
        count, turns = len(self.trials.tried), self.trials.turns
        by_count = count / (self.asked_trials or MOST_TRIALS)
        by_work = 0 if self.asked_trials else min(count / FEWEST_TRIALS, turns / USUAL_TURNS)
        return max(by_count, by_work, turns / MOST_TURNS)

    def explore(self) -> Iterator[Trial]:
        yield from self.trials.screen(filter(None, [self.space.settle({})]))
        if self.space.size <= (self.asked_trials or MOST_TRIALS):
            points = list(self.space.every_point())
            if len(points) <= (self.asked_trials or FEWEST_TRIALS):
                yield from self._screen_until(1, points)
                return
        yield from self._generations(SURVEY_SHARE, lambda: self._surveyor)
        if self.trials.by_point:
            yield from self._generations(BREEDING_SHARE, self._breeder)

    def refine(self) -> Iterator[Trial]:
        """A window errs by a percent or so, which is enough to misplace the leaders."""
        for _ in range(self.full_runs // 2):
            yield from self._climb()
            contenders = self._contenders()
            if not contenders:
                break
            yield from self.trials.verify(trial.point for trial in contenders)
        frontier = spread_frontier(self.goal, self.trials.ranked(), most=min(self.full_runs, 10) - 2)
        yield from self.trials.verify(trial.point for trial in frontier)

    def _screen_until(self, share: float, points: list[Point]) -> Iterator[Trial]:
        for first in range(0, len(points), GENERATION):
            if self.spent < share:
                yield from self.trials.screen(points[first : first + GENERATION])

    def _generations(self, share: float, source: Callable[[], Callable[[], Point | None]]) -> Iterator[Trial]:
        while self.spent < share:
            propose = source()
            drawn = (propose() for _ in range(GENERATION * ATTEMPTS_PER_POINT))
            new = list(
                islice((point for point in drawn if point and point not in self.trials.tried), GENERATION)
            )
            if not new:
                return
            yield from self.trials.screen(new)

    def _surveyor(self) -> Point | None:
        return self.moves.anywhere(share_moved=self.moves.random.uniform(0.15, 0.6))

    def _breeder(self) -> Callable[[], Point | None]:
        """Parents are the leaders, the best of each kind, and the trade-offs between speed and margin."""
        ranked, random = self.trials.ranked(), self.moves.random
        kinds = {_kind(trial.point): trial for trial in reversed(ranked)}
        trade_offs = undominated(self.goal, ranked, lambda figures: -figures.stability_margin) or ranked
        edge = ranked[0].figures.stability_margin
        pools = [
            ranked[:6],
            sorted(kinds.values(), key=lambda trial: trial.rank, reverse=True),
            sorted(trade_offs, key=lambda trial: abs(trial.figures.stability_margin - edge)),
        ]

        def parent() -> Point:
            pool = random.choice(pools)
            return pool[int(len(pool) * random.random() ** 2)].point

        def child() -> Point | None:
            return (
                self.moves.cross(parent(), parent())
                if random.random() < 0.25
                else self.moves.mutate(parent())
            )

        return child

    def _climb(self) -> Iterator[Trial]:
        leader = None
        while self.spent < 1 and self.trials.by_point and leader != (leader := self.trials.ranked()[0].point):
            around = [point for point in self.moves.neighbours(leader) if point not in self.trials.tried]
            around.sort(key=lambda point: len(point.changes))  # Undoing a change comes first.
            yield from self._screen_until(1, around)

    def _contenders(self) -> list[Trial]:
        """The best point that a window may have underrated, and the safest that it may have wrongly ruled out."""
        rough, verified = self.trials.ranked(in_full=False), self.trials.ranked(in_full=True)
        if not verified or not verified[0].rank.meets_goal:
            return rough[:2]
        leader = verified[0]
        within = [t for t in rough if t.rank.meets_goal and t.rank.merit + WINDOW_ERROR > leader.rank.merit]
        beyond = [
            trial
            for trial in rough
            if not trial.rank.within_limit
            and trial.figures.collapse_risk < 1.25 * self.goal.max_risk + 0.03
            and self.goal.speed(trial.figures) > (1 + WINDOW_ERROR / 3) * self.goal.speed(leader.figures)
        ]
        return [*within[:1], *beyond[:1], *within[1:2], *beyond[1:2]][:2]


def _kind(point: Point) -> tuple[str, str, bool]:
    """Between these, no single move leads from one's best to another's."""
    config = point.config
    return config.placement, config.rollout_format, config.staleness_rule == "admit"
