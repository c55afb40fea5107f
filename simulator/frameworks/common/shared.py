"""Rows, rules and conversions that several frameworks have alike."""

import math
import re
from collections.abc import Callable

from ...config import Config
from ...throughput.replica import sampling_gpus
from .reading import Key, Reading, Unknown
from .table import Row, Rule, Values

EIGHT_BITS = ("fp8", "mxfp8")
MASK_BOUNDS, TRUNCATION = (0.5, 5.0), 2.0
KV_FORMATS = {"bf16": "auto bf16 bfloat16", "fp8": "fp8 fp8_e4m3 fp8_e5m2"}
FP8_RECIPES = {"fp8": "blockwise delayed tensorwise", "mxfp8": "mxfp8"}
NO_FORMAT = "No key is known for that format, or not beside the other side's."
ATTENTION = re.compile(r"self_att|[qkv]_proj|linear_qkv")


def node_gpus(config: Config) -> int:
    """A cluster that doesn't fill its nodes is taken to have smaller ones."""
    full = config.gpu_figures.node_gpus
    return config.gpus if config.gpus <= full else math.gcd(config.gpus, full)


def trainer_gpus(config: Config) -> int:
    return config.gpus - (config.sampler_gpus if config.placement == "split" else 0)


def on_nodes(config: Config, gpus: int, nodes: Key, per_node: Key) -> Values:
    size = min(gpus, node_gpus(config))
    return {nodes: gpus // size, per_node: size}


def replicas(config: Config) -> int:
    return sampling_gpus(config) // (config.sampler_tp or 1)


def prompt_cap(config: Config) -> int:
    """`prompt_tokens` is a mean, and a cap there would cut or drop half of the prompts."""
    return max(1024, 4 * config.prompt_tokens)


def equal_parts(count: int, most: int) -> int:
    return next(parts for parts in range(most, 0, -1) if count % parts == 0)


def is_split(keys: Reading) -> bool:
    return bool(keys.knob("placement") == "split")


def is_megatron(keys: Reading) -> bool:
    return bool(keys.knob("trainer_backend") == "megatron")


def by_backend(knob: str, megatron: Key, fsdp: Key | None = None) -> Row:
    """A parallel degree, which FSDP may lack."""

    def read(keys: Reading) -> int:
        key = megatron if is_megatron(keys) else fsdp
        return keys[key] if key else 1

    def write(config: Config) -> Values:
        key = megatron if config.trainer_backend == "megatron" else fsdp
        return {key: getattr(config, knob)} if key else {}

    return Row(knob, [megatron, *filter(None, [fsdp])], read, write, "Only Megatron has this degree.")


def dynamic_sampling(key: Key, write: Callable[[Config], Values]) -> Row:
    def read(keys: Reading) -> float:
        if keys[key]:
            raise Unknown("Dynamic sampling is on, and the task decides how many groups it discards.")
        return 1.0

    how = "Set oversampling to the groups generated per group trained."
    return Row("oversampling", [key], read, write, "Dynamic sampling exists, but is not exported.", how)


def last_fraction(keys: Reading, count: int) -> float:
    """The roundest share that means so many layers."""
    if not count:
        return 0.0
    layers = keys.shape.layers
    shares = (round(count / layers * parts) / parts for parts in (20, 100, 10_000))
    return next((share for share in shares if round(share * layers) == count), count / layers)


def last_layers(config: Config) -> int:
    return round(config.bf16_last_fraction * config.model_shape.layers)


def spared_names(config: Config, attention: list[str], shared: list[str], layer: str) -> list[str]:
    """The modules that stay in BF16, but for the last layers. `layer` is a template."""
    return [
        *(attention if config.quantized_layers == "experts" else []),
        *(shared if config.bf16_shared_experts and config.model_shape.has_shared_experts else []),
        *(layer.format(number) for number in config.bf16_layers.split(",") if number),
    ]


def spared_rows(names: Callable[[Reading], list[str] | None], limit: str) -> list[Row]:
    """Reads `spared_names` back. `names` gives None where nothing is quantized."""

    def row(knob: str, read: Callable[[str], object]) -> Row:
        return Row(
            knob,
            [],
            lambda keys: None if (found := names(keys)) is None else read(" ".join(found)),
            limit=limit,
        )

    def layers(text: str) -> str:
        return ",".join(
            map(str, sorted({int(number) for number in re.findall(r"layers\.([0-9]{1,3})\.", text)}))
        )

    return [
        row("quantized_layers", lambda text: "experts" if ATTENTION.search(text) else "all_linear"),
        row("bf16_shared_experts", lambda text: "shared_expert" in text),
        row("bf16_layers", layers),
    ]


# Transformer Engine quantizes the backward pass too, and quantization-aware training leaves it alone.
USUAL_BACKWARD = Row(
    "backward",
    [],
    lambda keys: {"bf16": None, "fp16": None, "fp8": "quantized", "mxfp8": "quantized"}.get(
        keys.knob("train_format"), "bf16"
    ),
    limit="The trainer's format decides the backward pass.",
)
NEEDS_MEGATRON = Rule(
    lambda config: (
        config.trainer_backend != "megatron"
        and (
            config.train_format != "bf16"
            or config.optimizer != "adam"
            or (config.routing_replay and config.model_shape.experts)
        )
    ),
    "The keys for a trainer's format, routing replay and the optimizer are Megatron's.",
    {"trainer_backend": "megatron"},
)
COLOCATED_IS_SYNCHRONOUS = Rule(
    lambda config: config.placement == "colocated" and config.off_policy,
    "It refuses asynchronous rollouts on colocated GPUs.",
    {"off_policy": 0, "sync_interval": 1, "staleness_rule": "admit"},
)
NVFP4_NEEDS_EXPERTS = Rule(
    lambda config: "nvfp4" in (config.rollout_format, config.train_format) and not config.model_shape.experts,
    "Its NVFP4 takes only routed experts, and this model is dense.",
    {"rollout_format": "bf16", "train_format": "bf16"},
)


def on_both_sides(*formats: str) -> Rule:
    """For formats that a framework has only as quantization-aware training."""
    return Rule(
        lambda config: config.rollout_format in formats and config.train_format != config.rollout_format,
        "It has that format only with the samplers and the trainer both in it.",
        lambda config: {"train_format": config.rollout_format},
    )


def expert_tp(config: Config) -> int:
    """Left out, Megatron splits each expert as it does attention, on top of spreading them."""
    return max(1, (config.trainer_tp or 1) // (config.trainer_ep or 1))


EXPERTS_SPAN_THE_REPLICA = Rule(
    lambda config: config.sampler_ep not in (1, config.sampler_tp),
    "Expert parallelism must span the whole replica.",
    lambda config: {"sampler_ep": config.sampler_tp},
)
