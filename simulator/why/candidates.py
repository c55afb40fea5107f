"""The single changes worth trying, as the knobs declare them."""

from collections.abc import Iterable, Iterator

from ..catalogue.formats import native_formats
from ..config import KNOBS, Config
from ..config.conflicts import check_conflicts
from ..config.relevance import inactive_knobs
from ..errors import Changes, InputError, Value
from ..throughput.layout import Layout, plan_layout, trainer_has_room

# Tried before the other knobs, in case the budget cuts the list short.
WEIGHTIEST = (
    *("off_policy", "sampler_gpus", "sampler_tp", "sync_interval"),
    *("max_concurrent", "kv_memory_fraction", "bf16_last_fraction", "kv_format"),
)


def candidate_changes(config: Config, layout: Layout) -> list[Changes]:
    """Those that usually matter most come first. Each sets one knob, or one format on both sides."""
    present = config.replace(sampler_tp=layout.tp)
    inactive = inactive_knobs(config)
    found: list[Changes] = []
    for change in _all_changes(present):
        moves_all = all(
            getattr(present, name) != value and name not in inactive for name, value in change.items()
        )
        if moves_all and change not in found and _can_run(config, change):
            found.append(change)
    return found


def _all_changes(config: Config) -> Iterator[Changes]:
    for name in dict.fromkeys((*WEIGHTIEST, *KNOBS)):
        yield from ({name: value} for value in _values(name, config))

    formats = native_formats(config.gpu_figures)
    for name in formats:
        yield {"rollout_format": name, "train_format": name}
        yield {"rollout_format": name}
    for name in (config.rollout_format, "bf16"):
        if name in formats:
            yield {"train_format": name}


def _values(name: str, config: Config) -> Iterable[Value]:
    knob, current = KNOBS[name], getattr(config, name)
    if callable(knob.why):
        return knob.why(config)
    if knob.why and knob.bounds and current is not None:
        below, above = (
            [stop for stop in knob.stops if stop < current],
            [stop for stop in knob.stops if stop > current],
        )
        return below[-1:] + above[:1]
    return knob.values if knob.why else ()


def _can_run(config: Config, change: Changes) -> bool:
    try:
        changed = config.replace(**change)
        check_conflicts(changed)
        return trainer_has_room(changed, plan_layout(changed))
    except InputError:
        return False
