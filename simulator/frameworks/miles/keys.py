"""Miles's flags, which are slime's, with their defaults. Capitals are variables of the workers' environment."""

import math
import re
from typing import Any

from ...catalogue.formats import FORMATS
from ...config import Config
from ...config.groups.declaration import Fix
from ..common import shared
from ..common.reading import Key, Reading, Unknown
from ..common.shared import EIGHT_BITS, by_backend, is_megatron, is_split, on_nodes
from ..common.table import (
    File,
    Row,
    Rule,
    Table,
    Values,
    choice,
    opposite,
    pick,
    same,
    unless_zero,
    when,
)
from ..shell import slurm
from ..shell.text import known_end

# The batch, whose updates Miles counts in completions.

BATCH = Key("--rollout-batch-size", int)
GROUP = Key("--n-samples-per-prompt", int, 1)
UPDATES = Key("--num-steps-per-rollout", int)
MINIBATCH = Key("--global-batch-size", int)
HORIZON = Key("--rollout-max-response-len", int, others=("--rollout-max-context-len",))
PROMPT_CAP = Key("--rollout-max-prompt-len", int)
STEPS = Key("--num-rollout", int)
SEED = Key("--seed", int)
FILTER, FILTERED_BATCH = Key("--dynamic-sampling-filter-path", str), Key("--over-sampling-batch-size", int)
NONZERO_SPREAD = "miles.rollout.filter_hub.dynamic_sampling_filters.check_reward_nonzero_std"


def required(keys: Reading, key: Key) -> int:
    if keys[key] is None:
        raise Unknown(f"The file has no {key.name}.")
    return int(keys[key])


def read_minibatches(keys: Reading) -> int:
    if keys[UPDATES] or not keys[MINIBATCH]:
        return int(keys[UPDATES] or 1)
    prompts = required(keys, BATCH)
    return int(min(prompts, max(1, prompts * keys[GROUP] // keys[MINIBATCH])))


# The cluster and the schedule.

NODES = Key("--actor-num-nodes", int, 1, slurm=slurm.NODES)
NODE_GPUS = Key("--actor-num-gpus-per-node", int, 8, slurm=slurm.GPUS_PER_NODE)
MACHINE_GPUS = Key("--num-gpus-per-node", int, 8)
COLOCATE = Key("--colocate", bool, False)
SAMPLER_GPUS = Key("--rollout-num-gpus", int)
FULLY_ASYNC = Key("--fully-async", bool, False)
ROLLOUT_FUNCTION = Key("--rollout-function-path", str, "")  # Where slime turns the same on.
INTERVAL = Key("--update-weights-interval", int, 1)
MAX_STALENESS = Key("--max-weight-staleness", int)
BUFFER_BATCHES = Key("--async-data-buffer-capacity-factor", float, 2.0)
PAUSE = Key("--pause-generation-mode", str, "retract")
PAUSES = {"in_flight": "in_place", "in_flight_recompute": "retract abort"}
RUNNING, ALL_RUNNING = Key("--sglang-max-running-requests", int), Key("--async-max-concurrent-samples", int)
TRANSPORT = Key("--update-weight-transfer-mode", str, "broadcast")


def is_fully_async(keys: Reading) -> bool:
    return bool(keys[FULLY_ASYNC] or "fully_async" in keys[ROLLOUT_FUNCTION])


def runs_freely(config: Config) -> bool:
    return config.off_policy > 0 and config.staleness_rule != "admit"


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
    freely: Values = {
        FULLY_ASYNC: True,
        ALL_RUNNING: shared.replicas(config) * config.max_concurrent,
        PAUSE: "in_place" if config.sync_mode == "in_flight" else "retract",
        **(
            {BUFFER_BATCHES: lag}
            if config.staleness_rule == "queue"
            else {MAX_STALENESS: max(0, lag // interval - 1)}
        ),
    }
    return {**when(lag and interval > 1, {INTERVAL: interval}), **when(runs_freely(config), freely)}


def schedules(config: Config) -> list[Fix]:
    """The three that it has, each as near as it comes to a paced one."""
    lag = config.off_policy
    queues: list[Fix] = [{"staleness_rule": "queue", "off_policy": each} for each in {lag, max(1, lag - 1)}]
    return [{"off_policy": config.sync_interval, "sync_mode": "drain"}, {"staleness_rule": "drop"}, *queues]


def read_concurrency(keys: Reading) -> int | None:
    limits = [keys[RUNNING]]
    if is_fully_async(keys):
        running = keys[ALL_RUNNING] or required(keys, BATCH) * keys[GROUP]
        limits.append(math.ceil(running / (required(keys, SAMPLER_GPUS) // keys.knob("sampler_tp"))))
    return min(filter(None, limits), default=None)


def write_gpus(config: Config) -> Values:
    machine = min(config.gpus, config.gpu_figures.node_gpus, shared.node_gpus(config))
    return {**on_nodes(config, shared.trainer_gpus(config), NODES, NODE_GPUS), MACHINE_GPUS: machine}


# The samplers and the trainer.

DP_ATTENTION, DP_SIZE = Key("--sglang-enable-dp-attention", bool, False), Key("--sglang-dp-size", int, 1)
KV_DTYPE = Key("--sglang-kv-cache-dtype", str, "auto")
BACKEND = choice(
    "trainer_backend", Key("--train-backend", str, "megatron"), {"megatron": "megatron", "fsdp": "fsdp"}
)
CONTEXT = Key("--context-parallel-size", int, 1)
EXPERTS = by_backend("trainer_ep", Key("--expert-model-parallel-size", int, 1))
TENSOR = by_backend("trainer_tp", Key("--tensor-model-parallel-size", int, 1))
EXPERT_TP, SEQUENCE_PARALLEL = Key("--expert-tensor-parallel-size", int), Key("--sequence-parallel", bool)
GRANULARITY = Key("--recompute-granularity", str, "none")
WHOLE_LAYERS: Values = {Key("--recompute-method", str): "uniform", Key("--recompute-num-layers", int): 1}
CHECKPOINTING = Key("--gradient-checkpointing", bool, False)
OFFLOAD, NO_OFFLOAD = (
    Key("--offload-train", bool, False, others=("--offload",)),
    Key("--no-offload-train", bool, False),
)
HOST_OPTIMIZER = Key("--optimizer-cpu-offload", bool, False, others=("--fsdp-cpu-offload",))
LORA_RANK, LORA_TARGETS = Key("--lora-rank", int, 0), Key("--target-modules", str)
BRIDGE = Key("--megatron-to-hf-mode", str)


def read_recompute(keys: Reading) -> str | None:
    if is_megatron(keys):
        return pick(keys, GRANULARITY, {name: name for name in ("none", "selective", "full")})
    return "full" if keys[CHECKPOINTING] else "none"


def write_recompute(config: Config) -> Values:
    if config.recompute == "none" or config.trainer_backend == "fsdp":
        return {CHECKPOINTING: config.recompute != "none"}
    return {GRANULARITY: str(config.recompute), **when(config.recompute == "full", WHOLE_LAYERS)}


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
SUFFIXES = {"fp8": "FP8", "mxfp8": "MXFP8", "nvfp4": "NVFP4", "int4_w4a16": "INT4"}
CONVERTERS = {"fp8": "fp8", "mxfp8": "mxfp8", "nvfp4": "nvfp4", "int4_w4a16": "int4_direct"}
FP8, FP8_RECIPE = Key("--fp8-format", str, others=("--fp8",)), Key("--fp8-recipe", str, "delayed")
FP4, FP4_RECIPE = Key("--fp4-format", str, others=("--fp4",)), Key("--fp4-recipe", str)
FP16 = Key("--fp16", bool, False)
INT4 = Key("OPEN_TRAINING_INT4_FAKE_QAT_FLAG", bool, False)
BACKWARD = Key("NVTE_BACKWARD_OVERRIDE", str)
BACKWARDS = {"bf16": "high_precision", "dequantized": "dequantized"}
PER_TOKEN = Key("SGLANG_FLASHINFER_NVFP4_PER_TOKEN_ACTIVATION", bool, False)
FOUR_OVER_SIX = Key("FLASHINFER_NVFP4_4OVER6", bool, False)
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
PER_TOKEN_SETTINGS: Values = {PER_TOKEN: 1, **variables(NVTE_NVFP4_ROW_SCALED_ACTIVATION=1)}
FOUR_OVER_SIX_SETTINGS: Values = {
    FOUR_OVER_SIX: 1,
    **variables(FLASHINFER_NVFP4_4OVER6_E4M3_USE_256=1, FLASHINFER_NVFP4_4OVER6_ERR_MODE="MSE"),
    **variables(NVTE_NVFP4_4OVER6="all", NVTE_NVFP4_4OVER6_ERR_MODE="MSE"),
}


def read_rollout_format(keys: Reading) -> str:
    words = re.split(
        r"[-_/.]",
        re.sub(r"/+(snapshots/.*)?$", "", known_end(str(keys.raw(CHECKPOINT)))).rpartition("/")[2].upper(),
    )
    return next(
        (name for name, suffix in SUFFIXES.items() if suffix in words), "fp16" if keys[FP16] else "bf16"
    )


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
    return {
        **when(last, {SPARES_ENDS: True, FIRST_LAYERS: 0, LAST_LAYERS: last}),
        **when(
            names, {SPARED: shared.spared_names(config, [".self_attn."], [".shared_experts."], ".layers.{}.")}
        ),
        **when(names, {SPARED_IN_MEGATRON: names}),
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
    return File("halfbyte-precision.yaml", "\n".join(lines) + "\n")


# The algorithm.

ESTIMATOR = Key("--advantage-estimator", str, "grpo")
KL_LOSS, KL_LOSS_COEF = Key("--use-kl-loss", bool, False), Key("--kl-loss-coef", float, 0.0)
KL_REWARD_COEF = Key("--kl-coef", float, 0.0)
SAMPLER_LOGPROBS = Key("--use-rollout-logprobs", bool, False)
TIS, TIS_FUNCTION = Key("--use-tis", bool, False), Key("--custom-tis-function-path", str)
LOWER, UPPER = Key("--tis-clip-low", float, 0.0), Key("--tis-clip", float, 2.0)
ICEPOP = "miles.backends.training_utils.loss_hub.corrections.icepop_function"
REPLAY = Key("--use-rollout-routing-replay", bool, False)


def write_correction(config: Config) -> Values:
    correction, (lower, upper) = config.importance_correction, shared.MASK_BOUNDS
    bounds: Values = (
        {LOWER: lower, UPPER: upper, TIS_FUNCTION: ICEPOP}
        if correction == "masked"
        else {UPPER: shared.TRUNCATION}
    )
    return when(correction != "none", {TIS: True, **bounds})


ROWS = [
    Row("rollout_format", [], read_rollout_format, limit=shared.NO_FORMAT),
    Row(
        "train_format",
        [FP8, FP8_RECIPE],
        read_train_format,
        lambda c: TRAINER_FORMATS.get(c.train_format, {}),
        shared.NO_FORMAT,
        "Set train_format.",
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
        lambda keys: (
            None
            if keys.knob("rollout_format") != "nvfp4"
            else "per_token"
            if keys[PER_TOKEN]
            else "per_tensor"
        ),
        lambda c: when(c.rollout_format == "nvfp4" and c.activation_scale == "per_token", PER_TOKEN_SETTINGS),
    ),
    Row(
        "four_over_six",
        [],
        lambda keys: keys[FOUR_OVER_SIX] if keys.knob("rollout_format") == "nvfp4" else None,
        lambda c: when(c.rollout_format == "nvfp4" and c.four_over_six, FOUR_OVER_SIX_SETTINGS),
    ),
    same("batch_size", BATCH)._replace(read=lambda keys: required(keys, BATCH)),
    same("group_size", GROUP),
    Row(
        "minibatches",
        [MINIBATCH, UPDATES],
        read_minibatches,
        lambda c: {UPDATES: shared.equal_parts(c.batch_size * c.group_size, c.minibatches)},
        "The completions must divide equally among the updates.",
        "Set minibatches to the updates per step: batch_size x group_size over the global batch size.",
    ),
    Row(
        "horizon",
        [HORIZON],
        lambda keys: required(keys, HORIZON),
        lambda c: {HORIZON: c.horizon, PROMPT_CAP: shared.prompt_cap(c)},
    ),
    Row("prompt_tokens", [PROMPT_CAP], lambda _: None, how="It is a cap, so set prompt_tokens to the mean."),
    shared.dynamic_sampling(
        FILTER,
        lambda c: when(
            c.oversampling > 1,
            {FILTER: NONZERO_SPREAD, FILTERED_BATCH: math.ceil(c.oversampling * c.batch_size)},
        ),
    ),
    same("steps", STEPS)._replace(read=lambda keys: required(keys, STEPS)),
    Row(
        "seed", [SEED], lambda keys: keys[SEED], lambda c: {SEED: c.seed, Key("--rollout-seed", int): c.seed}
    ),
    Row(
        "placement",
        [COLOCATE],
        lambda keys: "colocated" if keys[COLOCATE] else "split",
        lambda c: {COLOCATE: c.placement == "colocated"},
        how="Set placement=colocated.",
    ),
    Row(
        "gpus",
        [NODES, NODE_GPUS],
        lambda keys: keys[NODES] * keys[NODE_GPUS] + (keys.knob("sampler_gpus") or 0),
        write_gpus,
        how="Set gpus to the nodes times the GPUs of each, with those of split samplers.",
    ),
    Row(
        "sampler_gpus",
        [SAMPLER_GPUS],
        lambda keys: required(keys, SAMPLER_GPUS) if is_split(keys) else None,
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
    Row("sync_mode", [PAUSE], read_sync_mode, limit="--fully-async never drains.", how="Set sync_mode."),
    Row(
        "sync_transport",
        [],
        lambda keys: (
            pick(keys, TRANSPORT, {name: name for name in ("broadcast", "p2p", "delta")})
            if is_split(keys)
            else None
        ),
        lambda c: when(c.placement == "split" and c.sync_transport == "p2p", {TRANSPORT: "p2p"}),
        "Deltas are not exported.",
    ),
    Row("engine", [], lambda _: "sglang", limit="It samples with SGLang."),
    same("sampler_tp", Key("--rollout-num-gpus-per-engine", int, 1)),
    same("sampler_ep", Key("--sglang-ep-size", int, 1, others=("--sglang-expert-parallel-size",))),
    Row(
        "dp_attention",
        [DP_ATTENTION],
        lambda keys: keys[DP_ATTENTION],
        lambda c: when(c.dp_attention, {DP_ATTENTION: True, DP_SIZE: c.sampler_tp or 1}),
    ),
    choice("kv_format", KV_DTYPE, shared.KV_FORMATS)._replace(
        write=lambda c: when(c.kv_format == "fp8", {KV_DTYPE: "fp8_e4m3"})
    ),
    same("kv_memory_fraction", Key("--sglang-mem-fraction-static", float)),
    same("max_concurrent", RUNNING)._replace(read=read_concurrency),
    opposite("prefix_caching", Key("--sglang-disable-radix-cache", bool, False)),
    opposite("cuda_graphs", Key("--sglang-disable-cuda-graph", bool, False)),
    BACKEND,
    TENSOR._replace(
        write=lambda c: {
            **TENSOR.write(c),
            SEQUENCE_PARALLEL: c.trainer_backend == "megatron" and c.trainer_tp != 1,
        }
    ),
    by_backend("trainer_pp", Key("--pipeline-model-parallel-size", int, 1)),
    by_backend("trainer_cp", CONTEXT, CONTEXT),
    EXPERTS._replace(
        write=lambda c: when(
            c.trainer_backend == "megatron" and c.model_shape.experts,
            {**EXPERTS.write(c), EXPERT_TP: shared.expert_tp(c)},
        )
    ),
    Row("recompute", [GRANULARITY], read_recompute, write_recompute, "FSDP recomputes whole layers."),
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
    Row(
        "reference_model",
        [KL_LOSS],
        lambda keys: keys[KL_LOSS] or keys[KL_REWARD_COEF] != 0,
        lambda c: {KL_LOSS: c.reference_model or c.kl_coef > 0},
        "A KL penalty needs the reference pass.",
    ),
    Row(
        "kl_coef",
        [KL_LOSS_COEF],
        lambda keys: float((keys[KL_LOSS] and keys[KL_LOSS_COEF]) or keys[KL_REWARD_COEF]),
        lambda c: when(c.kl_coef, {KL_LOSS_COEF: c.kl_coef}),
    ),
    Row(
        "recompute_logprobs",
        [],
        lambda keys: not keys[SAMPLER_LOGPROBS],
        lambda c: {SAMPLER_LOGPROBS: not c.recompute_logprobs and c.importance_correction == "none"},
        "Importance weights need the old-policy pass.",
    ),
    Row(
        "importance_correction",
        [TIS, UPPER],
        lambda keys: "none" if not keys[TIS] else "masked" if keys[TIS_FUNCTION] else "truncated",
        write_correction,
        "Truncated weights are the nearest that it has.",
        "Set importance_correction.",
    ),
    Row(
        "loss",
        [ESTIMATOR],
        lambda keys: keys[ESTIMATOR] if keys[ESTIMATOR] in ("gspo", "cispo") else "clipped",
        lambda c: {ESTIMATOR: "gspo" if c.loss == "gspo" else "grpo"},
        "No flag for that loss is exported.",
        "Set loss, or critic=true for ppo.",
    ),
    Row(
        "routing_replay",
        [REPLAY],
        lambda keys: keys[REPLAY],
        lambda c: {REPLAY: c.routing_replay and bool(c.model_shape.experts)},
    ),
    choice(
        "optimizer", Key("--optimizer", str, "adam"), {"adam": "adam", "sgd": "sgd", "muon": "muon dist_muon"}
    ),
    same("learning_rate", Key("--lr", float, 1e-6)),
    unless_zero("checkpoint_every", Key("--save-interval", int, 0)),
    unless_zero("eval_every", Key("--eval-interval", int, 0)),
]

RULES = [
    shared.COLOCATED_IS_SYNCHRONOUS,
    shared.NVFP4_NEEDS_EXPERTS,
    Rule(
        lambda c: c.rollout_format not in ("bf16", *SUFFIXES),
        shared.NO_FORMAT,
        {"rollout_format": "bf16"},
    ),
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
    found = []
    if (name := config.rollout_format) in CONVERTERS:
        found.append(
            f"--hf-checkpoint must be in {FORMATS[name].label}: make it with tools/convert_hf_to_{CONVERTERS[name]}.py"
            + (", keeping the same layers in BF16." if write_spared(config) else ".")
        )
    if config.bf16_layers and config.train_format in CAN_SPARE and config.trainer_pp != 1:
        found.append(
            "Megatron may number layers within each pipeline stage. Check its log for the modules that the "
            "precision file matched."
        )
    return found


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
    checkpoint_suffix=lambda config: (
        f"-{SUFFIXES[config.rollout_format]}" if config.rollout_format in SUFFIXES else ""
    ),
    shape=read_shape,
    notes=notes,
    needs_ray=True,
)
