"""The single changes worth trying. They leave the workload, the GPUs, the optimizer and its learning rate alone."""

from collections.abc import Iterator

from ..catalogue.formats import FORMATS
from ..config import Config
from ..config.conflicts import check_conflicts
from ..config.relevance import inactive_knobs
from ..errors import Changes, InputError, Value
from ..parsing.knobs import knob_of
from ..throughput.layout import Layout, plan_layout, trainer_has_room

# Every other value of these is tried.
CHOICE_KNOBS = (
    "kv_format",
    "placement",
    "staleness_rule",
    "sync_mode",
    "quantized_layers",
    "quantize_on",
    "backward",
    "activation_scale",
    "four_over_six",
    "bf16_shared_experts",
    "rollout_correction",
    "macro_block_scaling",
    "adaptive_noise",
    "routing_replay",
    "importance_correction",
)
ROOMY_MEMORY_FRACTION = 0.9
BF16_LAST_FRACTIONS = (0.0, 0.15, 0.3)


def candidate_changes(config: Config, layout: Layout) -> list[Changes]:
    """Those that usually matter most come first. Each sets one knob, or one format on both sides."""
    present = config.model_dump() | {"sampler_tp": layout.tp}
    inactive = inactive_knobs(config)
    found: list[Changes] = []
    for change in _all_changes(config, layout):
        moves_all = all(present[name] != value and name not in inactive for name, value in change.items())
        if moves_all and change not in found and _can_run(config, change):
            found.append(change)
    return found


def _all_changes(config: Config, layout: Layout) -> Iterator[Changes]:
    lag, replicas, seats = config.off_policy, layout.replicas, config.max_concurrent
    replica_counts = (2 * replicas, replicas // 2, -(-3 * replicas // 2), 3 * replicas // 4, 3 * replicas)
    values: dict[str, tuple[Value, ...]] = {
        "off_policy": (lag + 1, lag - 1, lag + 2, lag // 2, max(4, 2 * lag), lag // 4),
        "sampler_gpus": tuple(layout.tp * count for count in replica_counts),
        "sampler_tp": (2 * layout.tp, layout.tp // 2),
        "sync_interval": (2 * config.sync_interval, config.sync_interval // 2),
        "max_concurrent": (2 * seats, seats // 2, seats // 4, seats // 8),
        "kv_memory_fraction": (max(config.kv_memory_fraction, ROOMY_MEMORY_FRACTION),),
        "bf16_last_fraction": BF16_LAST_FRACTIONS,
        **{name: tuple(knob_of(Config.model_fields[name]).choices or (False, True)) for name in CHOICE_KNOBS},
    }
    for name, options in values.items():
        yield from ({name: value} for value in options)

    formats = [name for name, format_ in FORMATS.items() if format_.native_tflops(config.gpu_figures)]
    for name in formats:
        yield {"rollout_format": name, "train_format": name}
        yield {"rollout_format": name}
    for name in (config.rollout_format, "bf16"):
        if name in formats:
            yield {"train_format": name}


def _can_run(config: Config, change: Changes) -> bool:
    try:
        changed = config.replace(**change)
        check_conflicts(changed)
        return trainer_has_room(changed, plan_layout(changed))
    except InputError:
        return False
