"""Rows, rules and conversions that several frameworks have alike."""

import math
import re
from collections.abc import Callable

from ...config import Config
from ...throughput.replica import sampling_gpus
from ...throughput.trainer.constants import TRAINER
from .reading import Key, Reading, Unknown
from .table import Row, Rule, Values, alike, opposite, pick, when

EIGHT_BITS = ("fp8", "mxfp8")
MASK_BOUNDS, TRUNCATION = (0.5, 5.0), 2.0
KV_FORMATS = {"bf16": "auto bf16 bfloat16", "fp8": "fp8 fp8_e4m3 fp8_e5m2"}
FP8_RECIPES = {"fp8": "blockwise delayed tensorwise", "mxfp8": "mxfp8"}
ENGINES = alike("vllm", "sglang", "trtllm")
OPTIMIZERS = {"adam": "adam adamw adamw8bit", "sgd": "sgd", "muon": "muon dist_muon"}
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


def longest_tokens(config: Config) -> int:
    return prompt_cap(config) + config.horizon + (config.turns - 1) * config.tool_tokens


def packed_tokens(config: Config, context_gpus: int | None) -> int:
    """One GPU's part of a micro-batch, as the simulator counts its memory."""
    return math.ceil(max(TRAINER.micro_batch_tokens, longest_tokens(config) / (context_gpus or 1)))


def fixed_micro_batch(config: Config) -> int:
    """The most sequences that fit at full length and divide a rank's part of an update."""
    unit = math.prod(each or 1 for each in (config.trainer_tp, config.trainer_pp, config.trainer_cp))
    sequences = config.batch_size * config.group_size * unit // (config.minibatches * trainer_gpus(config))
    fitting = int(TRAINER.micro_batch_tokens // (config.input_tokens + config.horizon))
    return equal_parts(sequences, max(1, fitting))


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


def expert_parallel(degree: Key, tensor_degree: Key) -> Row:
    def write(config: Config) -> Values:
        # Left out, Megatron splits each expert as it does attention, on top of spreading them.
        ep, tp = config.trainer_ep or 1, config.trainer_tp or 1
        has_experts = config.trainer_backend == "megatron" and config.model_shape.experts
        return when(has_experts, {degree: ep, tensor_degree: max(1, tp // ep)})

    return by_backend("trainer_ep", degree)._replace(write=write)


def recompute(granularity: Key, method: Key, layers: Key, fsdp: Key) -> Row:
    def read(keys: Reading) -> str | None:
        if is_megatron(keys):
            return pick(keys, granularity, alike("none", "selective", "full"))
        return "full" if keys[fsdp] else "none"

    def write(config: Config) -> Values:
        if config.trainer_backend != "megatron":
            return {fsdp: config.recompute != "none"}
        whole = when(config.recompute == "full", {method: "uniform", layers: 1})
        return when(config.recompute != "none", {granularity: str(config.recompute), **whole})

    return Row("recompute", [granularity, fsdp], read, write, "FSDP recomputes whole layers.")


def dynamic_batch(
    switch: Key, size: Key, packed: Callable[[Config], Values], fixed: Callable[[Config], Values]
) -> Row:
    def read(keys: Reading) -> bool | None:
        """A fixed micro-batch with room for far more than we pack is as fast as a packed one."""
        if keys[switch] or not keys[size]:
            return None
        is_small = keys[size] <= 2 * max(1, TRAINER.micro_batch_tokens / keys.knob("horizon"))
        return False if is_small else None

    def write(config: Config) -> Values:
        return {switch: config.dynamic_batch, **(packed if config.dynamic_batch else fixed)(config)}

    return Row("dynamic_batch", [switch, size], read, write, how="Set dynamic_batch=false for a fixed size.")


def gpus_beside_samplers(nodes: Key, per_node: Key) -> Row:
    return Row(
        "gpus",
        [nodes, per_node],
        lambda keys: keys[nodes] * keys[per_node] + (keys.knob("sampler_gpus") or 0),
        lambda config: on_nodes(config, trainer_gpus(config), nodes, per_node),
        how="Set gpus to the nodes times the GPUs of each, with those of split samplers.",
    )


def kv_format(key: Key, fp8: str) -> Row:
    def write(config: Config) -> Values:
        return when(config.kv_format == "fp8", {key: fp8})

    return Row("kv_format", [key], lambda keys: pick(keys, key, KV_FORMATS), write)


def prompts(cap: Key) -> Row:
    how = "It is a cap, so set prompt_tokens to the mean."
    return Row("prompt_tokens", [cap], lambda _: None, lambda config: {cap: prompt_cap(config)}, how=how)


def seed(*keys: Key) -> Row:
    return Row("seed", keys, lambda read: read[keys[0]], lambda config: dict.fromkeys(keys, config.seed))


def dynamic_sampling(
    switch: Key, write: Callable[[Config], Values], drawn: Callable[[Reading], float | None] = lambda _: None
) -> Row:
    """`drawn` gives the prompts that every step generates at the least."""

    def read(keys: Reading) -> float:
        if not keys[switch]:
            return 1.0
        if (least := (drawn(keys) or 0) / keys.knob("batch_size")) <= 1:
            raise Unknown("Dynamic sampling is on, and the task decides how many groups it discards.")
        return float(least)

    limit = "Dynamic sampling exists, but is not exported."
    how = "Set oversampling to the groups generated per group trained."
    return Row("oversampling", [switch], read, lambda c: when(c.oversampling > 1, write(c)), limit, how)


def kl_rows(in_loss: Key, loss_coef: Key, in_reward: Key, reward_coef: Key) -> list[Row]:
    def write(config: Config) -> Values:
        is_on = config.reference_model or config.kl_coef > 0
        return {in_loss: is_on, **when(is_on, {loss_coef: config.kl_coef})}

    def read_coef(keys: Reading) -> float:
        return float((keys[in_loss] and keys[loss_coef]) or (keys[in_reward] and keys[reward_coef]))

    def read_reference(keys: Reading) -> bool:
        return bool(keys[in_reward]) | bool(keys[in_loss])

    return [
        Row("reference_model", [in_loss], read_reference, write, "A KL penalty needs the reference pass."),
        Row("kl_coef", [loss_coef], read_coef),
    ]


def old_policy_pass(bypass: Key, read: Callable[[Reading], bool]) -> Row:
    def write(config: Config) -> Values:
        return {bypass: not config.recompute_logprobs and config.importance_correction == "none"}

    row = opposite("recompute_logprobs", bypass)
    return row._replace(read=read, write=write, limit="Importance weights need the old-policy pass.")


def routing_replay(values: Values) -> Row:
    """Any one of the values turns it on."""
    return Row(
        "routing_replay",
        [key for key in values if key.kind is bool],
        lambda keys: any(keys[key] == value for key, value in values.items()),
        lambda config: when(config.routing_replay and config.model_shape.experts, values),
    )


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
        def read_names(keys: Reading) -> object:
            return None if (found := names(keys)) is None else read(" ".join(found))

        return Row(knob, [], read_names, limit=limit)

    def layers(text: str) -> str:
        numbers = {int(number) for number in re.findall(r"layers\.([0-9]{1,3})\.", text)}
        return ",".join(map(str, sorted(numbers)))

    return [
        row("quantized_layers", lambda text: "experts" if ATTENTION.search(text) else "all_linear"),
        row("bf16_shared_experts", lambda text: "shared_expert" in text),
        row("bf16_layers", layers),
    ]


# Transformer Engine quantizes the backward pass too, and quantization-aware training leaves it alone.
BACKWARDS = {"bf16": None, "fp16": None, "fp8": "quantized", "mxfp8": "quantized"}
USUAL_BACKWARD = Row(
    "backward",
    [],
    lambda keys: BACKWARDS.get(keys.knob("train_format"), "bf16"),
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


EXPERTS_SPAN_THE_REPLICA = Rule(
    lambda config: config.sampler_ep not in (1, config.sampler_tp),
    "Expert parallelism must span the whole replica.",
    lambda config: {"sampler_ep": config.sampler_tp},
)
