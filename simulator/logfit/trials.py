"""Runs of the engine under trial factors, and the two searches that a fit makes among them."""

from collections.abc import Callable, Mapping, Sequence

from ..config import Config
from ..profile.factors import MAX_FACTOR, MAX_OVERHEAD_S, Factors
from ..throughput.costs import estimate_costs
from ..throughput.layout import plan_layout
from ..throughput.timing import Timing, time_with_costs
from .targets import Estimate

TIMERS = {"sampling": "generation_s", "training": "train_s", "push": "sync_s"}
TOLERANCE = 0.002
MAX_ROUNDS = 12


class Trials:
    def __init__(self, config: Config, targets: Mapping[str, Estimate]) -> None:
        self.config, self.layout, self.targets = config, plan_layout(config), targets
        self.timed = [name for name, field in TIMERS.items() if field in targets]
        self.modelled_overhead_s = estimate_costs(config, self.layout).overhead_s
        self.timings: dict[Factors, Timing] = {}

    def time(self, factors: Factors) -> Timing:
        if factors not in self.timings:
            costs = estimate_costs(self.config, self.layout, factors)
            self.timings[factors] = time_with_costs(self.config, self.layout, costs)
        return self.timings[factors]

    def step_s(self, factors: Factors) -> float:
        return self.time(factors).summary["step_time_s"]

    def miss(self, factors: Factors, field: str) -> float:
        """Relative to the log, and positive where the model gives more."""
        return self.time(factors).summary[field] / self.targets[field].value - 1

    def match_timers(self, factors: Factors) -> Factors:
        """Training and weight syncs take one round. Generation takes a few, since batches fill as sampling slows."""
        for _ in range(MAX_ROUNDS):
            misses = {name: self.miss(factors, TIMERS[name]) for name in self.timed}
            if all(abs(miss) < TOLERANCE for miss in misses.values()):
                break
            for name, miss in misses.items():
                factors = scaled(factors, [name], 1 / max(1 + miss, 1e-9))
        return factors

    def overhead_s(self, factors: Factors) -> float:
        """In all: the model's own, and the factors'."""
        return max(0.0, self.modelled_overhead_s + factors.overhead_s)

    def with_overhead(self, factors: Factors, total_s: float) -> Factors:
        added_s = min(max(total_s, 0.0) - self.modelled_overhead_s, MAX_OVERHEAD_S)
        return self.match_timers(factors.model_copy(update={"overhead_s": added_s}))


def scaled(factors: Factors, names: Sequence[str], by: float) -> Factors:
    changes = {name: min(max(getattr(factors, name) * by, 1 / MAX_FACTOR), MAX_FACTOR) for name in names}
    return factors.model_copy(update=changes)


def find_root(miss: Callable[[float], float], low: float, high: float) -> float:
    """Of a rising function with kinks, by the Illinois method; the nearer end if there is none between them."""
    below, above = miss(low), miss(high)
    if below >= 0 or above <= 0:
        return low if below >= 0 else high
    moved = 0
    for _ in range(2 * MAX_ROUNDS):
        middle = (low * above - high * below) / (above - below)
        if abs(value := miss(middle)) < TOLERANCE:
            break
        if value < 0:
            low, below, above, moved = middle, value, above / 2 if moved < 0 else above, -1
        else:
            high, above, below, moved = middle, value, below / 2 if moved > 0 else below, 1
    return middle
