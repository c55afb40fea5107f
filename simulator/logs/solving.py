"""The time factors with which the engine reproduces a log's timers.

A timer fixes its own factor. The step time then fixes one more unknown, if it responds to it: in an
asynchronous run, whatever is not the bottleneck hides behind what is.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..config import Config
from ..costs import estimate_costs
from ..factors import MAX_FACTOR, MAX_OVERHEAD_S, Factors
from ..layout import plan_layout
from ..timing import Timing, time_with_costs
from .targets import Estimate

TIMERS = {"sampling": "generation_s", "training": "train_s", "push": "sync_s"}
TOLERANCE = 0.002
MAX_ROUNDS = 12
NUDGE = 0.1  # Large enough that the engine's own roughness doesn't show in a slope.
NO_SLOPE, CLEAR_SLOPE = 0.05, 0.25  # Seconds of step time for each second of overhead.
NEGLIGIBLE_SHARE = 0.02  # Of a step.
# So much unexplained time is ordinary overhead, and no reason to think that the bottleneck is elsewhere.
ORDINARY_REST_SHARE = 0.1
FASTEST_SCALE = 0.05


class Evidence(NamedTuple):
    status: str  # "fitted", "at most" or "left alone".
    basis: str
    error: float = math.nan  # The standard error, given that the configuration and the model are right.


class Solver:
    def __init__(self, config: Config, start: Factors, targets: dict[str, Estimate]) -> None:
        self.config, self.layout, self.targets = config, plan_layout(config), targets
        self.factors = start
        self.sampling_doubt = (
            0.0  # What the doubt about overhead adds to sampling's: it changes how batches fill.
        )
        self.timings: dict[Factors, Timing] = {}
        self.own_overhead_s = estimate_costs(config, self.layout).overhead_s
        self.timed = [name for name, field in TIMERS.items() if field in targets]
        self.evidence = {
            name: Evidence("left alone", f"the log has no {field}") for name, field in TIMERS.items()
        }
        self.evidence["overhead_s"] = Evidence("left alone", "the log has no step_time_s")

    def solve(self) -> None:
        if "unexplained_s" in self.targets:
            self._take_overhead_from_timers()
        self.factors = self._match_timers(self.factors)
        if "step_time_s" in self.targets:
            if untimed := [name for name in ("sampling", "training") if name not in self.timed]:
                self._scale_to_step_time(untimed)
            elif "unexplained_s" not in self.targets:
                self._take_overhead_from_step_time()
        for name in self.timed:
            field = TIMERS[name]
            self.evidence[name] = Evidence(
                "fitted",
                f"from {field}",
                math.hypot(self._error([name], field), self.sampling_doubt * (name == "sampling")),
            )

    def time(self, factors: Factors) -> Timing:
        if factors not in self.timings:
            costs = estimate_costs(self.config, self.layout, factors)
            self.timings[factors] = time_with_costs(self.config, self.layout, costs)
        return self.timings[factors]

    def _step_s(self, factors: Factors) -> float:
        return self.time(factors).summary["step_time_s"]

    def _match_timers(self, factors: Factors) -> Factors:
        """Training and pushes take one round. Generation takes a few, since batches fill as sampling slows."""
        for _ in range(MAX_ROUNDS):
            summary = self.time(factors).summary
            ratios = {
                name: self.targets[TIMERS[name]].value / max(summary[TIMERS[name]], 1e-9)
                for name in self.timed
            }
            if all(abs(ratio - 1) < TOLERANCE for ratio in ratios.values()):
                break
            for name, ratio in ratios.items():
                factors = scaled(factors, [name], ratio)
        return factors

    def _take_overhead_from_timers(self) -> None:
        rest = self.targets["unexplained_s"]
        push = self.targets.get("sync_s") or Estimate(self.time(self.factors).summary["sync_s"], math.nan)
        self.factors = self._with_overhead(self.factors, rest.value - push.value / self.config.sync_interval)
        self.evidence["overhead_s"] = Evidence(
            "fitted", "from the part of a step that no timer covers", rest.error
        )

    def _take_overhead_from_step_time(self) -> None:
        goal = self.targets["step_time_s"]

        def with_total(total_s: float) -> Factors:
            return self._match_timers(self._with_overhead(self.factors, total_s))

        def slope(total_s: float) -> float:
            more_s = NUDGE * goal.value
            return (self._step_s(with_total(total_s + more_s)) - self._step_s(with_total(total_s))) / more_s

        noise_s = math.hypot(
            *(
                self.targets[field].error
                for field in (*TIMERS.values(), "step_time_s")
                if field in self.targets
            )
        )
        start_s = max(0.0, self.own_overhead_s + self.factors.overhead_s)
        rest_s, start_slope = goal.value - self._step_s(self.factors), slope(start_s)
        # Where the step hardly responds, noise or a slightly different schedule would pass for much overhead.
        doubtful_s = (
            max(TOLERANCE * goal.value, 2 * noise_s)
            if start_slope > NO_SLOPE
            else ORDINARY_REST_SHARE * goal.value
        )
        if start_slope < CLEAR_SLOPE and rest_s < doubtful_s:
            self.evidence["overhead_s"] = Evidence(
                "left alone", "it hides in the trainer's wait for the samplers"
            )
            self.sampling_doubt = abs(
                with_total(start_s + NUDGE * goal.value).sampling - self.factors.sampling
            )
            return
        total_s = find_root(lambda total_s: self._step_s(with_total(total_s)) / goal.value - 1, 0, goal.value)
        error = noise_s / max(slope(total_s), NO_SLOPE)
        self.sampling_doubt = abs(
            with_total(total_s + min(error, goal.value) if error > 0 else total_s).sampling
            - with_total(total_s).sampling
        )
        self.factors = with_total(total_s)
        self.evidence["overhead_s"] = Evidence(
            "fitted", "from step_time_s, less what the timers explain", error
        )

    def _scale_to_step_time(self, names: list[str]) -> None:
        """With neither timer, sampling and training can't be told apart, and share one factor."""
        start, goal_s = self.factors, self.targets["step_time_s"].value
        if "unexplained_s" not in self.targets:
            self.evidence["overhead_s"] = Evidence(
                "left alone", f"the log can't tell it from {' and '.join(names)}"
            )

        def at(log_scale: float) -> Factors:
            return self._match_timers(scaled(start, names, math.exp(log_scale)))

        def reach(step_s: float) -> Factors:
            def miss(log_scale: float) -> float:
                return math.log(self._step_s(at(log_scale)) / step_s)

            limit = math.log(MAX_FACTOR)
            return at(find_root(miss, 0, limit) if miss(0) < 0 else find_root(miss, -limit, 0))

        # However fast the untimed side, the step takes this long.
        floor_s = self._step_s(at(math.log(FASTEST_SCALE))) if len(names) == 1 else 0.0
        is_hidden_at_start = self._step_s(start) < (1 + NEGLIGIBLE_SHARE) * floor_s
        if waiting := self.targets.get("waiting_s"):
            is_hidden = waiting.value < NEGLIGIBLE_SHARE * goal_s
        else:
            is_hidden = (
                goal_s < (1 + (ORDINARY_REST_SHARE if is_hidden_at_start else NEGLIGIBLE_SHARE)) * floor_s
            )

        if not is_hidden:
            self.factors = reach(goal_s)
            basis = "from step_time_s" + (
                ", as one factor for sampling and training" if len(names) > 1 else ""
            )
            error = self._error(names, "step_time_s") / getattr(self.factors, names[0])
            self.evidence |= {
                name: Evidence("fitted", basis, error * getattr(self.factors, name)) for name in names
            }
        elif is_hidden_at_start:
            self.evidence[names[0]] = Evidence(
                "left alone", "it is not the bottleneck, and the log doesn't time it"
            )
            if "unexplained_s" not in self.targets:
                self._take_overhead_from_step_time()
        elif self.config.off_policy == 0:  # Nothing can hide, so the other timers already overfill the step.
            self.evidence[names[0]] = Evidence("left alone", "the other timers leave it no part of the step")
        else:
            self.factors = reach((1 + NEGLIGIBLE_SHARE) * floor_s)
            self.evidence[names[0]] = Evidence("at most", "any slower, and it would have held up the run")

    def _error(self, names: list[str], field: str) -> float:
        """The target's error, over how strongly it responds to the factor."""
        target = self.targets[field]
        slope = 1.0
        if field not in ("train_s", "sync_s"):
            here, nudged = (
                self.time(scaled(self.factors, names, by)).summary[field] for by in (1, 1 + NUDGE)
            )
            slope = max((nudged / here - 1) / NUDGE, NEGLIGIBLE_SHARE)
        return float(getattr(self.factors, names[0]) * target.error / target.value / slope)

    def _with_overhead(self, factors: Factors, total_s: float) -> Factors:
        added_s = min(max(total_s, 0.0) - self.own_overhead_s, MAX_OVERHEAD_S)
        return factors.model_copy(update={"overhead_s": added_s})


def scaled(factors: Factors, names: list[str], by: float) -> Factors:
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
