"""The knobs that a search may turn, and the values that it tries for each."""

from collections.abc import Collection, Mapping, Sequence

from ..catalogue.formats import FORMATS
from ..config import Config
from ..errors import InputError, Value
from ..parsing.knobs import knob_of

Choices = dict[str, tuple[Value, ...]]

# `kv_memory_fraction` is left out: the model always gains from more, and a real engine runs out of memory.
SEARCHED_KNOBS = (
    *("placement", "sampler_gpus", "sampler_tp", "kv_format", "max_concurrent"),
    *("sync_interval", "off_policy", "staleness_rule", "sync_mode"),
    *("rollout_format", "train_format", "quantized_layers", "quantize_on"),
    *("backward", "activation_scale", "four_over_six"),
    *("bf16_last_fraction", "bf16_shared_experts", "rollout_correction", "macro_block_scaling"),
    *("adaptive_noise", "routing_replay", "importance_correction"),
)
LAGS = (*range(17), 18, 20, 24, 28, 32, 40, 48, 56, 64)
SYNC_INTERVALS = (1, 2, 3, 4, 5, 6, 8, 12, 16)
LAST_FRACTIONS = (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.8)
MAX_SPLITS = 64
MAX_TP = 64
MAX_LISTED = 256


def list_choices(start: Config, fix: Collection[str], only: Mapping[str, Sequence[object]]) -> Choices:
    """By knob, without the fixed ones. `only` replaces a knob's values with the user's."""
    fix = {Config.name_of(name) for name in fix}
    only = {Config.name_of(name): values for name, values in only.items()}
    listed = {name: _checked(name, values, fix) for name, values in only.items()}
    return {name: listed.get(name) or _usual(name, start) for name in SEARCHED_KNOBS if name not in fix}


def _checked(name: str, values: Sequence[object], fix: Collection[str]) -> tuple[Value, ...]:
    if name not in SEARCHED_KNOBS:
        raise InputError(
            f"A search never changes {name}, so it takes no list of values. Set it to one, and search again."
        )
    if name in fix:
        raise InputError(f"{name} is both fixed and given a list of values. Keep one of the two.")
    read = [Config().replace(**{name: value}).explicit.get(name) for value in values[:MAX_LISTED]]
    if not 0 < len(values) <= MAX_LISTED or None in read:
        raise InputError(f"The list for {name} needs 1 to {MAX_LISTED} values, each written out.", knob=name)
    return tuple(sorted({value for value in read if value is not None}))


def _usual(name: str, start: Config) -> tuple[Value, ...]:
    gpu, own, knob = start.gpu_figures, getattr(start, name), knob_of(Config.model_fields[name])
    if name in ("rollout_format", "train_format"):
        return tuple(choice for choice, format_ in FORMATS.items() if format_.native_tflops(gpu))
    if name == "kv_format" and not gpu.fp8_tflops:
        return ("bf16",)
    if knob.choices:
        return tuple(knob.choices)
    if isinstance(own, bool):
        return (False, True)
    numbers: Sequence[float] = _numbers(name, start) or knob.stops
    return tuple(sorted({*numbers, *([] if own is None else [own])}))


def _numbers(name: str, start: Config) -> Sequence[float]:
    longest_lag = max(1, start.steps // 4)  # A longer one never settles, and its ramp would flatter it.
    stride = 1 << max(0, (start.gpus - 1) // MAX_SPLITS).bit_length()
    # Engines split attention by head, so a replica's size must divide their number.
    sizes = (1 << shift for shift in range(min(MAX_TP, start.gpus).bit_length()))
    numbers: dict[str, Sequence[float]] = {
        "sampler_gpus": range(stride, start.gpus, stride) or [1],
        "sampler_tp": [tp for tp in sizes if start.model_shape.heads % tp == 0],
        "off_policy": [lag for lag in LAGS if lag <= longest_lag],
        "sync_interval": [interval for interval in SYNC_INTERVALS if interval <= longest_lag],
        "bf16_last_fraction": LAST_FRACTIONS,
    }
    return numbers.get(name, ())
