"""Which of a log's curves have left their level in the way that comes before a collapse.

Each curve is judged as a ratio to its own past, against its own noise. One strong sign is an alarm, and so
are two weak ones of different kinds. `python -m benchmarks.alarms` measures the rule on the lab's runs.
"""

import math
import statistics
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from ..factors.refit import KL_POWERS
from ..logs.dialect import Values
from ..logs.logged_run import Run
from ..profile.alarms import Alarm, SignalName
from .targets import spread

RISES, FALLS = 1, -1
LEAST_STEPS = 8
RECENT_STEPS, LEVEL_STEPS = 9, 25  # The medians that give a curve's present value, and its level.
LEAST_LEVEL_STEPS = 5
TREND_STEPS = 30  # A curve that drifts in healthy runs is compared with its level so many steps before.
PLATEAU_STEPS, PLATEAU_RATIO = 50, 1.2
SLOW_DOUBLING_STEPS = 500  # Before a published collapse, KL doubles in about 40.
IDLE_GRADIENT_SHARE = 1 / 30  # Of the first norms. A batch whose groups all score alike has next to none.
SURE_REWARD_FALL = 8  # A collapse in the first few steps would pass for noise.
# An effective sample size above this is of tokens, or of short responses, and hardly feels a mismatch.
TELLING_SAMPLE_SHARE = 0.9


class Signal(NamedTuple):
    field: SignalName
    kind: str  # Signals of one kind tell the same thing.
    direction: int
    weak: float  # Ratios to the old level.
    strong: float
    least: float  # Smaller values all count as this.
    sigmas: float = 3.0
    limit: float | None = None  # Past this level it is strong, wherever it began.
    drifts: bool = False


SIGNALS = (
    # BF16's KL is at least 0.0003, and about three times the squared gap. The limits are those at which verl warns.
    Signal("kl", "mismatch", RISES, 2.5, 4, least=3e-4, sigmas=4, limit=0.1),
    Signal("logprob_gap", "mismatch", RISES, 2.5**0.5, 2, least=0.01, sigmas=4, limit=0.18),
    Signal("effective_sample_share", "weights", FALLS, 1.6, 3, least=0.01, limit=0.3),
    Signal("reward", "reward", FALLS, 1.2, 1.4, least=0.03),
    Signal("gradient_norm", "gradient", RISES, 3, 8, least=1e-4),
    Signal("clipped_share", "weights", RISES, 4, 10, least=0.01),
    Signal("entropy", "entropy", RISES, 1.5, 3, least=0.02, drifts=True),
    Signal("entropy", "entropy", FALLS, 5, math.inf, least=0.002, drifts=True),
    Signal("mean_response_tokens", "length", FALLS, 2, 4, least=1, drifts=True),
    Signal("mean_response_tokens", "length", RISES, 2, math.inf, least=1, drifts=True),
    Signal("truncated_share", "length", RISES, 4, 10, least=0.07, drifts=True),
)


class Sign(NamedTuple):
    alarm: Alarm
    kind: str
    is_strong: bool


def find_signs(run: Run, lag_steps: int) -> tuple[list[Alarm], list[Alarm]]:
    """The alarms, and a weak sign that is none by itself."""
    signs = [
        _overflow(run, signal) for signal in SIGNALS if signal.field in run.overflowed & run.series.keys()
    ]
    for signal in SIGNALS:
        is_told = any(sign.alarm.signal == signal.field for sign in signs)
        is_stand_in = signal.field == "logprob_gap" and "kl" in run.series
        if (
            signal.field in run.series
            and not (is_told or is_stand_in)
            and (sign := _judge(run, _beside_weights(run, signal), lag_steps))
        ):
            signs.append(sign)
    is_alarm = any(sign.is_strong for sign in signs) or len({sign.kind for sign in signs}) > 1
    found = [sign.alarm for sign in signs]
    return (found, []) if is_alarm else ([], found)


def _beside_weights(run: Run, signal: Signal) -> Signal:
    """Mismatch does its harm through the importance weights. Where the log would show that, KL must go twice as far."""
    if signal.kind != "mismatch" or run.medians.get("effective_sample_share", 1) > TELLING_SAMPLE_SHARE:
        return signal
    further = 2 ** (1 / KL_POWERS[signal.field])
    return signal._replace(strong=signal.strong * further, limit=signal.limit and signal.limit * further)


def _overflow(run: Run, signal: Signal) -> Sign:
    last = np.flatnonzero(~np.isnan(run.series[signal.field]))[-1]
    step, before = int(run.trainer_steps[last]), run.medians[signal.field]
    return Sign(
        Alarm(signal=signal.field, since_step=step, step=step + 1, before=before, now=None), signal.kind, True
    )


def _judge(run: Run, signal: Signal, lag_steps: int) -> Sign | None:
    steps, values = _curve(run, signal.field, lag_steps + 1)  # Mismatch grows until the lag has built up.
    if len(values) < LEAST_STEPS:
        return None
    # Rewards that go below zero are taken to span -1 to 1.
    floor = min(-1.0, float(values.min())) if signal.field == "reward" and values.min() < 0 else 0.0
    harm = signal.direction * np.log(np.maximum(values - floor, signal.least))
    width = min(RECENT_STEPS, max(3, len(values) // 4 | 1))
    recent, level = _trailing_median(harm, width), _level(harm)
    if signal.drifts:
        base = level[np.maximum(np.arange(len(level)) - TREND_STEPS, 0)]
    else:
        allowance = _allowance(run, signal, steps, lag_steps)
        base = np.minimum.accumulate(_level(harm - allowance)) + allowance
    noise = _noise(signal, values - floor, int(level.argmin()), width)

    # It is clear from the first step after which it never came back within `weak` of the level that it then had.
    lowest_after = np.minimum.accumulate(recent[::-1])[::-1]
    is_clear = lowest_after - base >= max(math.log(signal.weak), noise)
    is_over = lowest_after >= (signal.direction * math.log(signal.limit) if signal.limit else math.inf)
    if not (is_clear.any() if signal.drifts else is_clear[-1]) and not is_over[-1]:
        return None
    first = int(np.argmax(is_clear | is_over))
    old = base[first] if signal.drifts else level.min()
    has_moved = recent[-1] - old > math.log(signal.weak) / 4
    since = max(0, _knee(recent, first) - width // 2) if has_moved else 0
    if (signal.drifts or signal.kind == "gradient") and _has_learned_since(run, int(steps[since])):
        return None

    growth = float((recent - base)[first:].max()) if signal.drifts else recent[-1] - base[-1]
    has_settled = signal.kind != "reward" and not signal.drifts and _is_plateau(level, first)
    is_strong = is_over[-1] or (growth >= math.log(signal.strong) and not has_settled)
    now = float(np.median(values[-width:]))
    has_halved = signal.field == "reward" and bool((halved := lowest_after - old >= math.log(2))[-1])
    alarm = Alarm(
        signal=signal.field,
        since_step=int(steps[since]),
        step=int(steps[np.argmax(halved) if has_halved else first]),
        before=math.exp(signal.direction * old) + floor if has_moved else now,
        now=now,
        has_halved=has_halved,
    )
    return Sign(alarm, signal.kind, bool(is_strong))


def _curve(run: Run, field: str, warm_up_steps: int = 0) -> tuple[NDArray[np.int64], Values]:
    steps, values = run.trainer_steps, run.series[field]
    is_kept = ~np.isnan(values) & (steps >= steps[0] + warm_up_steps)
    steps, values = steps[is_kept], values[is_kept]
    if field == "gradient_norm" and (first := values[values > 0][:LEVEL_STEPS]).size:
        is_kept = values > IDLE_GRADIENT_SHARE * np.quantile(first, 0.75)
        steps, values = steps[is_kept], values[is_kept]
    return steps, values


def _allowance(run: Run, signal: Signal, steps: NDArray[np.int64], lag_steps: int) -> Values:
    """The logarithm of how far a healthy run's curve may have moved by each step."""
    allowance: Values = (signal.kind != "reward") * math.log(2) * steps / SLOW_DOUBLING_STEPS
    if lag_steps and signal.kind in ("mismatch", "weights") and "learning_rate" in run.series:
        # Stale KL grows as the square of the learning rate, while that warms up.
        rates = np.maximum.accumulate(np.nan_to_num(run.series["learning_rate"]))
        if rates[-1] > 0:
            shares = np.interp(steps - lag_steps, run.trainer_steps, rates / rates[-1])
            allowance += 2 * np.log(np.maximum(shares, 0.01))
    return allowance


def _level(values: Values) -> Values:
    level = _trailing_median(values, LEVEL_STEPS)
    level[:LEAST_LEVEL_STEPS] = level[LEAST_LEVEL_STEPS - 1]
    return level


def _trailing_median(values: Values, width: int) -> Values:
    """Of each value and those before it. The first few have fewer."""
    medians: Values = (
        median_filter(values, width, origin=width // 2) if len(values) >= width else values.copy()
    )
    for end in range(1, min(width, len(values) + 1)):
        medians[end - 1] = statistics.median(values[:end].tolist())
    return medians


def _noise(signal: Signal, values: Values, best: int, width: int) -> float:
    """The logarithm of a ratio that chance could give. It is from changes over a few steps, since curves wander."""
    logs, apart = np.log(np.maximum(values, signal.least / 30)), width // 2
    is_reward = signal.kind == "reward"
    # A small batch gives few distinct rewards, and their noise depends on the level, so it is taken at the best.
    end = max(LEAST_STEPS, best + 1 if is_reward else len(logs) // 2)
    calm = logs[:end][-2 * LEVEL_STEPS :] if is_reward else logs[:end]  # Before any late trouble.
    changes = calm[apart:] - calm[:-apart]
    sigma = (float(changes.std()) if is_reward else spread(changes)) / math.sqrt(2)
    # A median of fewer steps is noisier, and a short log may understate its noise.
    noise = signal.sigmas * sigma * math.sqrt(RECENT_STEPS / width * (1 + LEAST_STEPS / len(calm)))
    return min(noise, math.log(SURE_REWARD_FALL)) if is_reward else noise


def _knee(recent: Values, first: int) -> int:
    """Where the curve bent on its way to being clear: the point furthest below the chord."""
    start = max(0, first - 2 * LEVEL_STEPS)
    part = recent[start : first + 1]
    return start + int(np.argmax(np.linspace(part[0], part[-1], len(part)) - part))


def _is_plateau(level: Values, first: int) -> bool:
    """A jump, as after a change of settings, to a level that has held."""
    return first < len(level) - PLATEAU_STEPS and level[-1] - level[-PLATEAU_STEPS] < math.log(PLATEAU_RATIO)


def _has_learned_since(run: Run, step: int) -> bool:
    """Entropy, length and gradients move a long way while a run learns."""
    if "reward" not in run.series:
        return False
    steps, rewards = _curve(run, "reward")
    before, after = rewards[steps <= step][-LEVEL_STEPS:], rewards[steps > step][-RECENT_STEPS:]
    return bool(before.size and after.size and np.median(after) > np.median(before) + spread(before))
