"""The time factors with which the engine reproduces a log, and which of them the log leaves open.

A timer fixes its own factor. The step time then fixes one more unknown, if it responds to it: in an
asynchronous run, whatever is not the bottleneck hides behind what is.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from scipy.optimize import brentq

from ..config import Config
from ..profile.factors import MAX_FACTOR, MAX_OVERHEAD_S, Factors
from ..throughput.costs import estimate_costs
from ..throughput.layout import plan_layout
from ..throughput.timing import Timing, steady_steps, time_with_costs

TIMERS = {"sampling": "generation_s", "training": "train_s", "push": "sync_s"}
TOLERANCE = 0.002
MAX_ROUNDS = 6
FITTED, AT_MOST, LEFT_ALONE = "fitted", "at most", "left alone"

NUDGE = 0.1  # Large enough that the engine's own roughness doesn't show in a slope.
NO_SLOPE, CLEAR_SLOPE = 0.05, 0.25  # Seconds of step time for each second of overhead.
NEGLIGIBLE_SHARE = 0.02  # Of a step.
# So much unexplained time is ordinary, and no reason to think that the bottleneck is elsewhere.
ORDINARY_REST_SHARE = 0.1
FASTEST_SCALE = 0.05

# A fit times a few dozen trial runs. Large ones are shortened, but not below what a steady state needs.
TRIAL_ROLLOUTS = 150_000
LEAST_TRIAL_STEPS = 30
TRIAL_STEPS_PER_LAG = 12


class Estimate(NamedTuple):
    value: float
    error: float  # The standard error; NaN for a single step.


def trial_steps(config: Config) -> int:
    per_step = config.batch_size * config.group_size * config.oversampling * config.turns
    lag = max(config.off_policy + 1, config.sync_interval)
    return min(
        config.steps, max(LEAST_TRIAL_STEPS, TRIAL_STEPS_PER_LAG * lag, int(TRIAL_ROLLOUTS / per_step))
    )


def trial_config(config: Config, grown_by: tuple[float, float]) -> Config:
    """A log may cover only a part of `length_growth`. The trial's steady steps go through that same part."""
    trial = config.replace(steps=trial_steps(config))
    if config.length_growth == 1:
        return trial
    first, last = (max(growth, 0.1) for growth in grown_by)
    ramp = steady_steps(trial).start / trial.steps
    start = min(max(first - (last - first) * ramp / (1 - ramp), last / 10), 10 * last)
    tokens = min(max(1, config.mean_response_tokens * start), config.horizon)
    return trial.replace(mean_response_tokens=tokens, length_growth=max(0.1, last / start))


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
                return factors
            for name, miss in misses.items():
                factors = scaled(factors, [name], 1 / max(1 + miss, 1e-9))
        return self._match_generation(factors) if "sampling" in self.timed else factors

    def _match_generation(self, factors: Factors) -> Factors:
        """Samplers that never rest generate for the whole step at any speed. Rounds only creep along that plateau."""

        def miss(log_scale: float) -> float:
            return self.miss(scaled(factors, ["sampling"], math.exp(log_scale)), "generation_s")

        if abs(miss(0)) < TOLERANCE:
            return factors
        log_scale = find_root(miss, *sorted((0, math.copysign(math.log(FASTEST_SCALE), -miss(0)))))
        return scaled(factors, ["sampling"], math.exp(log_scale))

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
    """Of a rising function; the nearer end if there is none between them."""
    if miss(low) >= 0:
        return low
    return high if miss(high) <= 0 else float(brentq(miss, low, high, xtol=1e-4, rtol=1e-4, disp=False))


class Evidence(NamedTuple):
    status: str
    basis: str
    error: float = math.nan  # The standard error, given that the configuration and the model are right.


class Solver:
    """Solves as it is made. `factors` and `evidence` hold the outcome."""

    def __init__(self, config: Config, start: Factors, targets: Mapping[str, Estimate]) -> None:
        self.config, self.targets = config, dict(targets)
        self.trials = Trials(config, self.targets)
        self.factors = self.trials.match_timers(start)
        self.evidence = {
            name: Evidence(LEFT_ALONE, f"the log has no {field}")
            for name, field in (TIMERS | {"overhead_s": "step_time_s"}).items()
        }
        self.caveat = ""  # On sampling.

        if "unexplained_s" in targets:
            self._overhead_from_timers()
        if "step_time_s" in targets:
            if untimed := [name for name in ("sampling", "training") if name not in self.trials.timed]:
                self._scale_to_step_time(untimed)
            elif "unexplained_s" not in targets:
                self._overhead_from_step_time()
        for name in self.trials.timed:
            basis = f"from {TIMERS[name]}{self.caveat if name == 'sampling' else ''}"
            self._settle([name], basis, TIMERS[name])

    def _overhead_from_timers(self) -> None:
        rest, sync_s = self.targets["unexplained_s"], self.trials.time(self.factors).summary["sync_s"]
        if "sync_s" in self.targets:
            sync_s = self.targets["sync_s"].value
        left_s = rest.value - sync_s / self.config.sync_interval - self.config.reward_s
        if (
            left_s < 0
            and self.config.off_policy == 0
            and self.trials.timed[:1] == ["sampling"]
            and "sync_s" not in self.targets
        ):
            # The step has no other room for it. Older versions of verl sync as they begin to generate.
            generation = self.targets["generation_s"]
            hidden_s = min(-left_s, generation.value / 2)
            self.targets["generation_s"] = generation._replace(value=generation.value - hidden_s)
            self.caveat = f", less {hidden_s:,.3g} s for the weight sync, which it must hold"
        self.factors = self.trials.with_overhead(self.factors, left_s)
        self.evidence["overhead_s"] = Evidence(
            FITTED, "from the part of a step that no timer covers", rest.error
        )

    def _overhead_from_step_time(self) -> None:
        trials, start, goal_s = self.trials, self.factors, self.targets["step_time_s"].value
        fields = [field for field in (*TIMERS.values(), "step_time_s") if field in self.targets]
        noise_s = math.hypot(*(self.targets[field].error for field in fields))

        # Where the step hardly responds, noise or a slightly different schedule would pass for much overhead.
        slope = self._slope(start)
        doubtful_s = (
            max(TOLERANCE * goal_s, 2 * noise_s) if slope > NO_SLOPE else ORDINARY_REST_SHARE * goal_s
        )
        if slope < CLEAR_SLOPE and goal_s - trials.step_s(start) < doubtful_s:
            self._overhead_behind_samplers()
            return
        total_s = find_root(
            lambda total_s: trials.miss(trials.with_overhead(start, total_s), "step_time_s"), 0, goal_s
        )
        self.factors = trials.with_overhead(start, total_s)
        error = noise_s / max(self._slope(self.factors), NO_SLOPE)
        self.evidence["overhead_s"] = Evidence(
            FITTED, "from step_time_s, less what the timers explain", error
        )

    def _slope(self, factors: Factors) -> float:
        more_s = NUDGE * self.targets["step_time_s"].value
        slower = self.trials.with_overhead(factors, self.trials.overhead_s(factors) + more_s)
        return (self.trials.step_s(slower) - self.trials.step_s(factors)) / more_s

    def _overhead_behind_samplers(self) -> None:
        """Samplers that never rest may be the bottleneck, or only be finishing stragglers. Staleness tells."""
        trials, start = self.trials, self.factors
        summary = trials.time(start).summary
        most_s = (
            self.targets["step_time_s"].value
            - summary["train_s"]
            - self.config.reward_s
            - summary["sync_s"] / self.config.sync_interval
        )

        def fits(factors: Factors) -> bool:
            return abs(trials.miss(factors, "step_time_s")) < NEGLIGIBLE_SHARE

        def staleness_miss(total_s: float) -> float:
            return trials.miss(trials.with_overhead(start, total_s), "mean_staleness")

        least_s = trials.overhead_s(start)
        if "mean_staleness" in self.targets and most_s > least_s and staleness_miss(least_s) < -NO_SLOPE:
            candidate = trials.with_overhead(start, find_root(staleness_miss, least_s, most_s))
            if fits(candidate):
                self.factors = candidate
                self.evidence["overhead_s"] = Evidence(
                    FITTED, "from how far mean_staleness shows the trainer behind"
                )
                return
        self.evidence["overhead_s"] = Evidence(
            LEFT_ALONE, "it hides in the trainer's wait, which the log lacks"
        )
        other = trials.with_overhead(start, most_s)
        if most_s > least_s and fits(other) and other.sampling < 0.95 * start.sampling:
            self.caveat = f"; with {most_s:,.0f} s of overhead, faster samplers would fit as well"

    def _scale_to_step_time(self, names: list[str]) -> None:
        """With neither timer, sampling and training can't be told apart, and share one factor."""
        trials, start, goal_s = self.trials, self.factors, self.targets["step_time_s"].value
        if "unexplained_s" not in self.targets:
            self.evidence["overhead_s"] = Evidence(
                LEFT_ALONE, f"the log can't tell it from {' and '.join(names)}"
            )

        def at(log_scale: float) -> Factors:
            return trials.match_timers(scaled(start, names, math.exp(log_scale)))

        def reaching(step_s: float) -> Factors:
            def miss(log_scale: float) -> float:
                return math.log(trials.step_s(at(log_scale)) / step_s)

            limit = math.log(MAX_FACTOR)
            return at(find_root(miss, 0, limit) if miss(0) < 0 else find_root(miss, -limit, 0))

        # However fast the untimed side, a step takes this long.
        floor_s = trials.step_s(at(math.log(FASTEST_SCALE))) if len(names) == 1 else 0.0
        is_hidden_in_model = trials.step_s(start) < (1 + NEGLIGIBLE_SHARE) * floor_s
        if "waiting_s" in self.targets:
            is_hidden = self.targets["waiting_s"].value < NEGLIGIBLE_SHARE * goal_s
        else:
            is_hidden = (
                goal_s < (1 + (ORDINARY_REST_SHARE if is_hidden_in_model else NEGLIGIBLE_SHARE)) * floor_s
            )

        if not is_hidden:
            self.factors = reaching(goal_s)
            shared = ", as one factor for sampling and training" if len(names) > 1 else ""
            self._settle(names, f"from step_time_s{shared}", "step_time_s")
        elif is_hidden_in_model:
            self.evidence[names[0]] = Evidence(
                LEFT_ALONE, "it is not the bottleneck, and the log doesn't time it"
            )
            if "unexplained_s" not in self.targets:
                self._overhead_from_step_time()
        elif self.config.off_policy == 0:  # Nothing can hide, so the other timers overfill the step.
            self.evidence[names[0]] = Evidence(LEFT_ALONE, "the other timers leave it no part of the step")
        else:
            self.factors = reaching((1 + NEGLIGIBLE_SHARE) * floor_s)
            self.evidence[names[0]] = Evidence(AT_MOST, "any slower, and it would have held up the run")

    def _settle(self, names: list[str], basis: str, field: str) -> None:
        """A factor's error is its target's, over how strongly the target responds to it."""
        here, lower = (
            self.trials.time(scaled(self.factors, names, by)).summary[field] for by in (1, 1 - NUDGE)
        )
        response = max((1 - lower / max(here, 1e-9)) / NUDGE, NO_SLOPE)
        relative_error = self.targets[field].error / self.targets[field].value / response
        for name in names:
            self.evidence[name] = Evidence(FITTED, basis, relative_error * getattr(self.factors, name))
