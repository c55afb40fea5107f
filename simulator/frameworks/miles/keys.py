"""Miles's flags, which are slime's, with their defaults. Capitals are variables of the workers' environment."""

import math
import re
from typing import Any

from ...catalogue.formats import FORMATS
from ...config import Config
from ...config.groups.declaration import Fix
from ..common import parallelism, shared
from ..common.reading import Key, Reading, Unknown
from ..common.shared import EIGHT_BITS, by_backend, is_split
from ..common.table import (
    File,
    Row,
    Rule,
    Table,
    Values,
    alike,
    choice,
    opposite,
    pick,
    same,
    unless_zero,
    when,
)
from ..shell import slurm
from ..shell.text import is_known, known_end

# The batch, whose updates Miles counts in completions.

BATCH = Key("--rollout-batch-size", int, is_required=True)
GROUP = Key("--n-samples-per-prompt", int, 1)
UPDATES = Key("--num-steps-per-rollout", int)
MINIBATCH = Key("--global-batch-size", int)
HORIZON = Key("--rollout-max-response-len", int, others=("--rollout-max-context-len",), is_required=True)
FILTER, FILTERED_BATCH = Key("--dynamic-sampling-filter-path", str), Key("--over-sampling-batch-size", int)
NONZERO_SPREAD = "miles.rollout.filter_hub.dynamic_sampling_filters.check_reward_nonzero_std"


def read_minibatches(keys: Reading) -> int:
    if keys[UPDATES] or not keys[MINIBATCH]:
        return int(keys[UPDATES] or 1)
    return int(min(keys[BATCH], max(1, keys[BATCH] * keys[GROUP] // keys[MINIBATCH])))


# The cluster and the schedule.

NODES = Key("--actor-num-nodes", int, 1, slurm=slurm.NODES)
NODE_GPUS = Key("--actor-num-gpus-per-node", int, 8, slurm=slurm.GPUS_PER_NODE)
GPUS = shared.gpus_beside_samplers(NODES, NODE_GPUS)
CRITIC_NODES, CRITIC_NODE_GPUS = Key("--critic-num-nodes", int), Key("--critic-num-gpus-per-node", int)
MACHINE_GPUS = Key("--num-gpus-per-node", int, 8)
COLOCATE = Key("--colocate", bool, False)
SAMPLER_GPUS = Key("--rollout-num-gpus", int, is_required=True)
FULLY_ASYNC = Key("--fully-async", bool, False)
ROLLOUT_FUNCTION = Key("--rollout-function-path", str, "")  # Where slime turns the same on.
INTERVAL = Key("--update-weights-interval", int, 1)
MAX_STALENESS = Key("--max-weight-staleness", int)
BUFFER_BATCHES = Key("--async-data-buffer-capacity-factor", float, 2.0)
PAUSE = Key("--pause-generation-mode", str, "retract")
PAUSES = {"in_flight": "in_place", "in_flight_recompute": "retract abort"}
RUNNING, ALL_RUNNING = Key("--sglang-max-running-requests", int), Key("--async-max-concurrent-samples", int)
REQUESTS, USUAL_REQUESTS = Key("--sglang-server-concurrency", int), 512  # That are sent to an engine at once.
TRANSPORTS = alike("broadcast", "p2p", "delta")
TRANSPORT = Key("--update-weight-transfer-mode", str, "broadcast")


def is_fully_async(keys: Reading) -> bool:
    return bool(keys[FULLY_ASYNC] or "fully_async" in keys[ROLLOUT_FUNCTION])


def read_lag(keys: Reading) -> int:
    if is_fully_async(keys):  # The limit counts weight syncs, and batches are collected a step early.
        limit = keys[MAX_STALENESS]
        return int(math.ceil(keys[BUFFER_BATCHES]) if limit is None else (limit + 1) * keys[INTERVAL])
    if is_split(keys) and not keys.settings.recipe:
        raise Unknown("Whether train.py or train_async.py ran can't be seen.")
    return int(keys[INTERVAL]) if keys.starts_from("async") else 0


def read_staleness_rule(keys: Reading) -> str:
    return "admit" if not is_fully_async(keys) else "queue" if keys[MAX_STALENESS] is None else "drop"


def read_sync_mode(keys: Reading) -> str | None:
    return pick(keys, PAUSE, PAUSES) if is_fully_async(keys) else "drain" if keys.knob("off_policy") else None


def write_schedule(config: Config) -> Values:
    lag, interval = config.off_policy, config.sync_interval
    is_queue = config.staleness_rule == "queue"
    freely: Values = {
        FULLY_ASYNC: True,
        ALL_RUNNING: shared.replicas(config) * config.max_concurrent,
        PAUSE: "in_place" if config.sync_mode == "in_flight" else "retract",
        **({BUFFER_BATCHES: lag} if is_queue else {MAX_STALENESS: max(0, lag // interval - 1)}),
    }
    return {
        **when(lag and interval > 1, {INTERVAL: interval}),
        **when(lag and config.staleness_rule != "admit", freely),
    }


def schedules(config: Config) -> list[Fix]:
    """The three that it has, each as near as it comes to a paced one."""
    lag = config.off_policy
    queues: list[Fix] = [{"staleness_rule": "queue", "off_policy": each} for each in {lag, max(1, lag - 1)}]
    return [{"off_policy": config.sync_interval, "sync_mode": "drain"}, {"staleness_rule": "drop"}, *queues]


def read_concurrency(keys: Reading) -> int | None:
    limits = [keys[RUNNING], keys[REQUESTS] or (keys[RUNNING] and USUAL_REQUESTS)]
    if is_fully_async(keys):
        running = keys[ALL_RUNNING] or keys[BATCH] * keys[GROUP]
        limits.append(math.ceil(running / (keys[SAMPLER_GPUS] // keys.knob("sampler_tp"))))
    return min(filter(None, limits), default=None)


def write_concurrency(config: Config) -> Values:
    most = config.max_concurrent
    return {RUNNING: most, **when(most > USUAL_REQUESTS, {REQUESTS: most})}


def read_gpus(keys: Reading) -> int:
    critic = 0
    if keys.knob("critic") and (keys[CRITIC_NODES] or keys[CRITIC_NODE_GPUS]):
        critic = (keys[CRITIC_NODES] or keys[NODES]) * (keys[CRITIC_NODE_GPUS] or keys[NODE_GPUS])
    return int(GPUS.read(keys) + critic)


# The samplers and the trainer.

DP_ATTENTION, DP_SIZE = Key("--sglang-enable-dp-attention", bool, False), Key("--sglang-dp-size", int, 1)
SAMPLER_EP = Key("--sglang-ep-size", int, 1, others=("--sglang-expert-parallel-size", "--sglang-ep"))
SPANS_ENGINE = Key("--sglang-enable-ep-moe", bool, False)  # Older SGLang's.
CONTEXT = Key("--context-parallel-size", int, 1)
TENSOR = by_backend("trainer_tp", Key("--tensor-model-parallel-size", int, 1))
SEQUENCE_PARALLEL = Key("--sequence-parallel", bool)
MICRO_BATCH, PACKED_TOKENS = Key("--micro-batch-size", int, 1), Key("--max-tokens-per-gpu", int)
RECOMPUTE = shared.recompute(
    Key("--recompute-granularity", str, "none"),
    Key("--recompute-method", str),
    Key("--recompute-num-layers", int),
    Key("--gradient-checkpointing", bool, False),
)
OFFLOAD = Key("--offload-train", bool, False, others=("--offload",))
NO_OFFLOAD = Key("--no-offload-train", bool, False)
HOST_OPTIMIZER = Key("--optimizer-cpu-offload", bool, False, others=("--fsdp-cpu-offload",))
LORA_RANK, LORA_TARGETS = Key("--lora-rank", int, 0), Key("--target-modules", str)
BRIDGE = Key("--megatron-to-hf-mode", str)

# The model, as MODEL_ARGS describes it to Megatron, by the names of a config.json.

SHAPE = {
    "num_hidden_layers": "--num-layers",
    "hidden_size": "--hidden-size",
    "intermediate_size": "--ffn-hidden-size",
    "num_attention_heads": "--num-attention-heads",
    "num_key_value_heads": "--num-query-groups",
    "head_dim": "--kv-channels",
    "vocab_size": "--vocab-size",
    "num_experts": "--num-experts",
    "num_experts_per_tok": "--moe-router-topk",
    "moe_intermediate_size": "--moe-ffn-hidden-size",
    "shared_expert_intermediate_size": "--moe-shared-expert-intermediate-size",
}
UNTIED = Key("--untie-embeddings-and-output-weights", bool, False)
# These bring layers that the flags above don't describe.
UNUSUAL = (Key("--multi-latent-attention", bool), Key("--spec", list), Key("--window-size", str))
MOE_LAYERS = Key("--moe-layer-freq", str, "1")


def read_shape(keys: Reading) -> dict[str, Any] | None:
    fields = {field: value for field, flag in SHAPE.items() if (value := keys[Key(flag, int)])}
    if "hidden_size" not in fields or any(keys[key] for key in UNUSUAL):
        return None
    if "num_experts" in fields and re.search(r"\b0\b", keys[MOE_LAYERS]):
        return None
    return fields | {"tie_word_embeddings": not keys[UNTIED]}


# Precision. The samplers take their format from the checkpoint, which a converter has made.

CHECKPOINT = Key("--hf-checkpoint", str)
SAMPLER_QUANTIZATION = Key("--sglang-quantization", str, "")
SUFFIXES = {"fp8": "FP8", "mxfp8": "MXFP8", "nvfp4": "NVFP4", "int4_w4a16": "INT4"}
FP8, FP8_RECIPE = Key("--fp8-format", str, others=("--fp8",)), Key("--fp8-recipe", str, "delayed")
FP4, FP4_RECIPE = Key("--fp4-format", str, others=("--fp4",)), Key("--fp4-recipe", str)
FP16 = Key("--fp16", bool, False)
INT4 = Key("OPEN_TRAINING_INT4_FAKE_QAT_FLAG", bool, False)
BACKWARD = Key("NVTE_BACKWARD_OVERRIDE", str)
BACKWARDS = {"bf16": "high_precision", "dequantized": "dequantized"}
PER_TOKEN = Key("SGLANG_FLASHINFER_NVFP4_PER_TOKEN_ACTIVATION", bool, False)
TRAINER_PER_TOKEN = Key("NVTE_NVFP4_ROW_SCALED_ACTIVATION", bool, False)
FOUR_OVER_SIX = Key("FLASHINFER_NVFP4_4OVER6", bool, False)
TRAINER_FOUR_OVER_SIX = Key("NVTE_NVFP4_4OVER6", str, "none")
SPARES_ENDS = Key("--first-last-layers-bf16", bool, False)
FIRST_LAYERS, LAST_LAYERS = (Key(f"--num-layers-at-{end}-in-bf16", int, 1) for end in ("start", "end"))
SPARED, SPARED_IN_MEGATRON = (
    Key(f"--extra-high-precision-layers-{side}", list, ()) for side in ("hf", "megatron")
)
PRECISION_FILE = Key("--te-precision-config-file", str)
CAN_SPARE = ("mxfp8", "nvfp4")
SPARING = "Only its MXFP8 and NVFP4 can spare layers, and its 4-bit converters take only routed experts."


def variables(**values: str | int) -> Values:
    return {Key(name, str): value for name, value in values.items()}


TRAINER_FORMATS: dict[str, Values] = {
    "fp8": {FP8: "e4m3", FP8_RECIPE: "blockwise", **variables(NVTE_FP8_BLOCK_SCALING_FP32_SCALES=1)},
    "mxfp8": {FP8: "e4m3", FP8_RECIPE: "mxfp8"},
    "nvfp4": {
        FP4: "e2m1",
        FP4_RECIPE: "nvfp4",
        **variables(
            NVTE_NVFP4_DISABLE_2D_QUANTIZATION=1,
            NVTE_NVFP4_DISABLE_RHT=1,
            NVTE_NVFP4_DISABLE_STOCHASTIC_ROUNDING=1,
        ),
    },
    "int4_w4a16": {INT4: 1, **variables(OPEN_TRAINING_INT4_GROUP_SIZE=32)},
}
# Both sides must scale and choose alike.
PER_TOKEN_SETTINGS: Values = {PER_TOKEN: 1, TRAINER_PER_TOKEN: 1}
FOUR_OVER_SIX_SETTINGS: Values = {
    FOUR_OVER_SIX: 1,
    **variables(FLASHINFER_NVFP4_4OVER6_E4M3_USE_256=1, FLASHINFER_NVFP4_4OVER6_ERR_MODE="MSE"),
    TRAINER_FOUR_OVER_SIX: "all",
    **variables(NVTE_NVFP4_4OVER6_ERR_MODE="MSE"),
}


def read_rollout_format(keys: Reading) -> str:
    path = str(keys.raw(CHECKPOINT))
    folder = re.sub(r"/+(snapshots/.*)?$", "", known_end(path)).rpartition("/")[2]
    words = re.split(r"[-_.]", f"{folder}-{keys[SAMPLER_QUANTIZATION]}".upper())
    if named := next((name for name, suffix in SUFFIXES.items() if suffix in words), None):
        return named
    trainer: str = keys.knob("train_format")
    # Where the name tells nothing, both sides are alike, as its 4-bit formats must be.
    return "bf16" if trainer in EIGHT_BITS and (folder or is_known(path)) else trainer


def read_activation_scale(keys: Reading) -> str | None:
    scale = "per_token" if keys[PER_TOKEN] or keys[TRAINER_PER_TOKEN] else "per_tensor"
    return scale if keys.knob("rollout_format") == "nvfp4" else None


def read_four_over_six(keys: Reading) -> bool | None:
    is_on = keys[FOUR_OVER_SIX] or keys[TRAINER_FOUR_OVER_SIX].lower() not in ("none", "0", "")
    return is_on if keys.knob("rollout_format") == "nvfp4" else None


def read_train_format(keys: Reading) -> str | None:
    if keys[FP8]:
        return pick(keys, FP8_RECIPE, shared.FP8_RECIPES)
    return "nvfp4" if keys[FP4] else "int4_w4a16" if keys[INT4] else "fp16" if keys[FP16] else "bf16"


def read_backward(keys: Reading) -> str | None:
    if keys.knob("train_format") not in (*EIGHT_BITS, "nvfp4"):
        return "bf16" if keys[INT4] else None
    return pick(keys, BACKWARD, BACKWARDS) or "quantized"


def write_backward(config: Config) -> Values:
    is_overridden = config.train_format in (*EIGHT_BITS, "nvfp4") and config.backward in BACKWARDS
    return {BACKWARD: BACKWARDS[config.backward]} if is_overridden else {}


def spared(keys: Reading) -> list[str] | None:
    sampler = keys.knob("rollout_format")
    if {sampler, keys.knob("train_format")} <= {"bf16", "fp16"}:
        return None
    first = range(min(keys[FIRST_LAYERS], 1000) if keys[SPARES_ENDS] else 0)
    beyond_experts = ["self_attn", "shared_experts"] if sampler in ("nvfp4", "int4_w4a16") else []
    return [*beyond_experts, *keys[SPARED], *(f"layers.{layer}." for layer in first)]


def write_spared(config: Config) -> Values:
    if config.rollout_format not in CAN_SPARE:
        return {}
    shared_matrices = [f".shared_experts.linear_fc{number}" for number in (1, 2)]
    names = shared.spared_names(config, [".self_attention."], shared_matrices, ".layers.{}.")
    last = shared.last_layers(config)
    hub_names = shared.spared_names(config, [".self_attn."], [".shared_experts."], ".layers.{}.")
    return {
        **when(last, {SPARES_ENDS: True, FIRST_LAYERS: 0, LAST_LAYERS: last}),
        **when(names, {SPARED: hub_names, SPARED_IN_MEGATRON: names}),
        **({PRECISION_FILE: precision_file(names)} if names and config.train_format in CAN_SPARE else {}),
    }


def precision_file(names: list[str]) -> File:
    """Megatron's recipe for Transformer Engine, in which an empty one is BF16."""
    lines = [
        "configs:",
        "  bf16: {transformer_engine_config_type: TEQuantizationParams, training_recipe: {}}",
        "matchers:",
    ]
    lines += [
        f'  spared_{number}: {{config: bf16, type: glob, pattern: "*{name}*", enabled: true}}'
        for number, name in enumerate(names)
    ]
    return File("precision.yaml", "\n".join(lines) + "\n")


# The algorithm.

ESTIMATOR = Key("--advantage-estimator", str, "grpo")
KL_REWARD = Key("--kl-coef", float, 0.0)
SAMPLER_LOGPROBS = Key("--use-rollout-logprobs", bool, False)
TIS, TIS_FUNCTION = Key("--use-tis", bool, False), Key("--custom-tis-function-path", str)
LOWER, UPPER = Key("--tis-clip-low", float, 0.0), Key("--tis-clip", float, 2.0)
ICEPOP = "miles.backends.training_utils.loss_hub.corrections.icepop_function"


def write_correction(config: Config) -> Values:
    correction, (lower, upper) = config.importance_correction, shared.MASK_BOUNDS
    return {
        TIS: correction != "none",
        **when(correction == "masked", {LOWER: lower, UPPER: upper, TIS_FUNCTION: ICEPOP}),
        **when(correction in ("truncated", "decoupled"), {UPPER: shared.TRUNCATION}),
    }


ROWS = [
    Row("rollout_format", [], read_rollout_format, limit=shared.NO_FORMAT),
    Row(
        "train_format",
        [FP8, FP8_RECIPE],
        read_train_format,
        lambda c: TRAINER_FORMATS.get(c.train_format, {}),
        shared.NO_FORMAT,
    ),
    *shared.spared_rows(spared, SPARING),
    Row(
        "bf16_last_fraction",
        [LAST_LAYERS],
        lambda keys: shared.last_fraction(keys, keys[LAST_LAYERS] if keys[SPARES_ENDS] else 0),
        write_spared,
        "It counts whole layers, and only its MXFP8 and NVFP4 can spare them.",
        "Set bf16_last_fraction to their share of the layers.",
    ),
    Row("backward", [], read_backward, write_backward, "Its INT4 training has a BF16 backward pass."),
    Row(
        "activation_scale",
        [],
        read_activation_scale,
        lambda c: when(c.rollout_format == "nvfp4" and c.activation_scale == "per_token", PER_TOKEN_SETTINGS),
    ),
    Row(
        "four_over_six",
        [],
        read_four_over_six,
        lambda c: when(c.rollout_format == "nvfp4" and c.four_over_six, FOUR_OVER_SIX_SETTINGS),
    ),
    same("batch_size", BATCH),
    same("group_size", GROUP),
    Row(
        "minibatches",
        [MINIBATCH, UPDATES],
        read_minibatches,
        lambda c: {UPDATES: shared.equal_parts(c.batch_size * c.group_size, c.minibatches)},
        "The completions must divide equally among the updates.",
        "Set minibatches to the updates per step: batch_size x group_size over the global batch size.",
    ),
    same("horizon", HORIZON),
    shared.prompts(Key("--rollout-max-prompt-len", int)),
    shared.dynamic_sampling(
        FILTER, lambda c: {FILTER: NONZERO_SPREAD, FILTERED_BATCH: math.ceil(c.oversampling * c.batch_size)}
    ),
    same("steps", Key("--num-rollout", int, is_required=True)),
    shared.seed(Key("--seed", int), Key("--rollout-seed", int)),
    Row(
        "placement",
        [COLOCATE],
        lambda keys: "colocated" if keys[COLOCATE] else "split",
        lambda c: {COLOCATE: c.placement == "colocated"},
    ),
    GPUS._replace(read=read_gpus, write=lambda c: {**GPUS.write(c), MACHINE_GPUS: shared.node_gpus(c)}),
    Row(
        "sampler_gpus",
        [SAMPLER_GPUS],
        lambda keys: keys[SAMPLER_GPUS] if is_split(keys) else None,
        lambda c: when(c.placement == "split", {SAMPLER_GPUS: c.sampler_gpus}),
    ),
    Row(
        "off_policy",
        [MAX_STALENESS],
        read_lag,
        write_schedule,
        "Its limit counts weight syncs, not steps.",
        "It counts weight syncs, so set off_policy to one more, with staleness_rule=drop.",
    ),
    Row("sync_interval", [INTERVAL], lambda keys: keys[INTERVAL] if keys.knob("off_policy") else 1),
    Row("staleness_rule", [], read_staleness_rule, limit="A synchronous run trains all that it starts."),
    Row("sync_mode", [PAUSE], read_sync_mode, limit="--fully-async never drains."),
    Row(
        "sync_transport",
        [],
        lambda keys: pick(keys, TRANSPORT, TRANSPORTS) if is_split(keys) else None,
        lambda c: when(c.placement == "split" and c.sync_transport == "p2p", {TRANSPORT: "p2p"}),
        "Deltas are not exported.",
    ),
    Row("engine", [], lambda _: "sglang", limit="It samples with SGLang."),
    same("sampler_tp", Key("--rollout-num-gpus-per-engine", int, 1)),
    same("sampler_ep", SAMPLER_EP)._replace(
        read=lambda keys: keys.knob("sampler_tp") if keys[SPANS_ENGINE] else keys[SAMPLER_EP]
    ),
    Row(
        "dp_attention",
        [DP_ATTENTION],
        lambda keys: keys[DP_ATTENTION],
        lambda c: when(c.dp_attention, {DP_ATTENTION: True, DP_SIZE: c.sampler_tp or 1}),
    ),
    shared.kv_format(Key("--sglang-kv-cache-dtype", str, "auto"), "fp8_e4m3"),
    same("kv_memory_fraction", Key("--sglang-mem-fraction-static", float)),
    Row("max_concurrent", [RUNNING], read_concurrency, write_concurrency),
    opposite("prefix_caching", Key("--sglang-disable-radix-cache", bool, False)),
    opposite("cuda_graphs", Key("--sglang-disable-cuda-graph", bool, False)),
    choice("trainer_backend", Key("--train-backend", str, "megatron"), alike("megatron", "fsdp")),
    shared.dynamic_batch(
        Key("--use-dynamic-batch-size", bool, False),
        MICRO_BATCH,
        lambda c: {PACKED_TOKENS: shared.packed_tokens(c, c.trainer_cp)},
        lambda c: {MICRO_BATCH: shared.fixed_micro_batch(c)},
    ),
    TENSOR._replace(write=lambda c: {**TENSOR.write(c), SEQUENCE_PARALLEL: (c.trainer_tp or 1) > 1}),
    parallelism.pipeline(
        Key("--pipeline-model-parallel-size", int, 1),
        *(Key(f"--decoder-{end}-pipeline-num-layers", int) for end in ("first", "last")),
    ),
    by_backend("trainer_cp", CONTEXT, CONTEXT),
    shared.expert_parallel(
        Key("--expert-model-parallel-size", int, 1), Key("--expert-tensor-parallel-size", int)
    ),
    RECOMPUTE,
    Row(
        "offload",
        [OFFLOAD],
        lambda keys: keys[HOST_OPTIMIZER] or keys[OFFLOAD] or (keys[COLOCATE] and not keys[NO_OFFLOAD]),
        lambda c: {OFFLOAD: bool(c.offload), NO_OFFLOAD: c.placement == "colocated" and not c.offload},
    ),
    same("lora_rank", LORA_RANK)._replace(
        write=lambda c: when(
            c.lora_rank, {LORA_RANK: c.lora_rank, LORA_TARGETS: "all-linear", BRIDGE: "bridge"}
        )
    ),
    Row(
        "critic",
        [],
        lambda keys: keys[ESTIMATOR] == "ppo",
        limit="A critic takes GPUs of its own, and is not exported.",
    ),
    *shared.kl_rows(
        Key("--use-kl-loss", bool, False), Key("--kl-loss-coef", float, 0.0), KL_REWARD, KL_REWARD
    ),
    shared.old_policy_pass(SAMPLER_LOGPROBS, lambda keys: not keys[SAMPLER_LOGPROBS]),
    Row(
        "importance_correction",
        [TIS, UPPER],
        lambda keys: "none" if not keys[TIS] else "masked" if keys[TIS_FUNCTION] else "truncated",
        write_correction,
        "Truncated weights are the nearest that it has.",
    ),
    Row(
        "loss",
        [ESTIMATOR],
        lambda keys: keys[ESTIMATOR] if keys[ESTIMATOR] in ("gspo", "cispo") else "clipped",
        lambda c: {ESTIMATOR: "gspo" if c.loss == "gspo" else "grpo"},
        "No flag for that loss is exported.",
        "Set loss, or critic=true for ppo.",
    ),
    shared.routing_replay({Key("--use-rollout-routing-replay", bool, False): True}),
    choice("optimizer", Key("--optimizer", str, "adam"), shared.OPTIMIZERS),
    same("learning_rate", Key("--lr", float, 1e-6)),
    unless_zero("checkpoint_every", Key("--save-interval", int, 0)),
    unless_zero("eval_every", Key("--eval-interval", int, 0)),
]

RULES = [
    shared.COLOCATED_IS_SYNCHRONOUS,
    shared.NVFP4_NEEDS_EXPERTS,
    Rule(lambda c: c.rollout_format not in ("bf16", *SUFFIXES), shared.NO_FORMAT, {"rollout_format": "bf16"}),
    Rule(
        lambda c: (
            c.train_format != c.rollout_format
            and (c.train_format != "bf16" or c.rollout_format not in EIGHT_BITS)
        ),
        "It takes one format on both sides, or a BF16 trainer under FP8 or MXFP8 samplers.",
        lambda c: {"train_format": c.rollout_format},
    ),
    Rule(
        lambda c: c.lora_rank and c.trainer_backend != "megatron",
        "Its LoRA needs Megatron.",
        {"trainer_backend": "megatron"},
    ),
    shared.NEEDS_MEGATRON,
    *parallelism.MEGATRON_RULES,
    Rule(
        lambda c: c.trainer_backend == "fsdp" and c.trainer_cp != 1,
        "Its FSDP has no context parallelism.",
        {"trainer_cp": 1},
    ),
    Rule(
        lambda c: (
            c.off_policy
            and c.staleness_rule == "admit"
            and (c.off_policy, c.sync_mode) != (c.sync_interval, "drain")
        ),
        "It either samples one batch ahead and drains, or samples freely. This is the one with the nearest result.",
        schedules,
    ),
]


def notes(config: Config) -> list[str]:
    name = config.rollout_format
    converter = f"tools/convert_hf_to_{'int4_direct' if name == 'int4_w4a16' else name}.py"
    sparing = ", keeping the same layers in BF16" * bool(write_spared(config))
    is_staged = config.bf16_layers and config.train_format in CAN_SPARE and config.trainer_pp != 1
    cases = {
        f"--hf-checkpoint must be in {FORMATS[name].label}: make it with {converter}{sparing}.": name
        in SUFFIXES,
        "Megatron may number layers within each pipeline stage. Check its log for the modules that the "
        "precision file matched.": is_staged,
        "Miles 0.0.2 refuses FSDP. If yours does, set trainer_backend=megatron.": config.trainer_backend
        == "fsdp",
        "Miles 0.0.2 refuses Muon. If yours does, set optimizer=adam.": config.optimizer == "muon",
        "Add --save, without which it refuses --save-interval.": config.checkpoint_every,
        "Add --eval-prompt-data, without which it refuses --eval-interval.": config.eval_every,
    }
    return [note for note, applies in cases.items() if applies]


TABLE = Table(
    "Miles",
    "radixark/miles",
    "31f1ca961a94",
    signature=re.compile(
        r"(?<![\w-])--(rollout[-_](batch|num|max)[-_]|actor[-_]num[-_]|n[-_]samples[-_]per[-_]prompt)"
    ),
    base_recipes="",
    checkpoint=CHECKPOINT,
    program=lambda config: ["python", "train_async.py" if config.off_policy else "train.py"],
    rows=ROWS,
    rules=RULES,
    to_supply="--prompt-data, the reward, and for Megatron the model's MODEL_ARGS and --ref-load",
    checkpoint_suffixes=SUFFIXES,
    shape=read_shape,
    notes=notes,
    unmodelled=[
        Key("--loss-type", str, "policy_loss"),
        *(Key(f"--{name}", bool) for name in ("partial-rollout", "debug-train-only", "debug-rollout-only")),
        *(Key(f"--custom-{name}-path", str) for name in ("config", "generate-function")),
        Key("--sglang-speculative-algorithm", str),
        Key("--prefill-num-servers", int),
    ],
    backend="megatron",
    needs_ray=True,
)
