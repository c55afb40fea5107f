"""Figures as people read them: with a label, a unit and a range."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

# Each unit, its length, and the time from which it is used.
TIME_UNITS = (("days", 86_400, 2 * 86_400), ("h", 3600, 3 * 3600), ("min", 60, 1200))


def spell_number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def time_unit(time_s: float) -> tuple[str, int]:
    return next((each[:2] for each in TIME_UNITS if abs(time_s) >= each[2]), ("s", 1))


def spell_duration(time_s: float | None) -> str:
    if time_s is None:
        return "never"
    unit, unit_s = time_unit(time_s)
    return f"{spell_number(time_s / unit_s)} {unit}"


def spell_share(share: float) -> str:
    return f"{share:.0%}"


def spell_risk(share: float) -> str:
    """A model of this kind is never certain."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def spell_change(ratio: float) -> str:
    return f"{round(100 * (ratio - 1)):+,}%"


def spell_points(change: float, ends: Sequence[float]) -> str:
    """A difference of two shares, with its range."""
    middle, low, high = (round(100 * each) for each in (change, *ends))
    if low == high == 0:
        return "about the same"
    return f"{middle:+} point{'s' * (abs(middle) != 1)} ({low:+} to {high:+})"


def _in(unit: str) -> Callable[[float], str]:
    return lambda value: f"{spell_number(value)} {unit}"


class Field(NamedTuple):
    label: str
    spell: Callable[[float], str] = spell_number

    def spell_range(self, ends: Sequence[float]) -> str:
        """With the unit once, where both ends have the same."""
        low, high = map(self.spell, ends)
        number, _, unit = low.partition(" ")
        return (
            low if low == high else f"{number if unit and unit == high.partition(' ')[2] else low} to {high}"
        )


# The fields of a summary, in the order in which they are shown.
FIELDS = {
    "step_time_s": Field("Step time", spell_duration),
    "tokens_per_s": Field("Throughput", _in("tokens/s")),
    "tokens_per_s_per_gpu": Field("Throughput per GPU", _in("tokens/s")),
    "duration_s": Field("Whole run", spell_duration),
    "gpu_hours": Field("GPU time", _in("GPU-hours")),
    "speedup_over_colocated": Field("Speed over colocated synchronous BF16", _in("times")),
    "speedup": Field("Speed over synchronous BF16, placed alike", _in("times")),
    "generation_s": Field("Sampling time", spell_duration),
    "train_s": Field("Training time", spell_duration),
    "sync_s": Field("Weight sync", spell_duration),
    "sampler_utilization": Field("Samplers busy", spell_share),
    "trainer_utilization": Field("Trainer busy", spell_share),
    "trainer_memory_gib": Field("Trainer memory per GPU", _in("GiB")),
    "dropped_share": Field("Tokens dropped", spell_share),
    "truncated_share": Field("Completions cut at the horizon", spell_share),
    "timed_out_share": Field("Rollouts timed out", spell_share),
    "evicted_share": Field("Waits that lose their cache", spell_share),
    "mean_staleness": Field("Mean staleness", _in("steps")),
    "max_staleness": Field("Most staleness", _in("steps")),
    "mean_rollout_age": Field("Mean rollout age", _in("steps")),
    "logprob_gap": Field("Log-probability gap"),
    "kl": Field("KL per token"),
    "mismatch": Field("Mismatch, weighed by harm"),
    "critical_mismatch": Field("Critical mismatch"),
    "stability_margin": Field("Stability margin", spell_share),
    "collapse_risk": Field("Collapse risk", spell_risk),
    "baseline_risk": Field("Synchronous BF16's risk", spell_risk),
    "added_risk": Field("Risk added to that", lambda share: f"{round(100 * share):+} points"),
    "tipping_risk": Field("Risk of having tipped", spell_risk),
    "tipping_step": Field("Median run tips at step"),
    "collapse_step": Field("Median run collapses at step"),
    "final_reward": Field("Final reward", "{:.2f}".format),
}


def field_of(name: str) -> Field:
    """Also for a figure that only a log or a case has, whose name carries its unit."""
    if name in FIELDS:
        return FIELDS[name]
    words = name.replace("_per_s", " a second").replace("per_gpu", "per GPU")
    spell = spell_duration if words.endswith("_s") else spell_number
    words = words.removesuffix("_s").replace("_", " ")
    return Field(words[:1].upper() + words[1:], spell)
