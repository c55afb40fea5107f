"""NeMo RL's keys, with the defaults of examples/configs/grpo_math_1B.yaml."""

import re
from typing import Any

from ...config import Config
from ...config.groups.precision import SIDES
from ..common import parallelism, shared
from ..common.reading import Key, Reading, Unknown
from ..common.shared import EIGHT_BITS, by_backend, is_megatron, is_split, on_nodes
from ..common.table import Row, Rule, Table, Values, degree, opposite, pick, same, unless_zero, when
from ..shell import slurm

GENERATION, MEGATRON, DTENSOR = (f"policy.{part}" for part in ("generation", "megatron_cfg", "dtensor_cfg"))
VLLM, SGLANG = f"{GENERATION}.vllm_cfg", f"{GENERATION}.sglang_cfg"

# The batch, whose updates NeMo RL counts in completions.

BATCH = Key("grpo.num_prompts_per_step", int, 32)
GROUP = Key("grpo.num_generations_per_prompt", int, 16)
MINIBATCH = Key("policy.train_global_batch_size", int, 512)
MICRO_BATCH = Key("policy.train_micro_batch_size", int, 4)
CONTEXT = Key("policy.max_total_sequence_length", int, 512)
NEW_TOKENS = Key(f"{GENERATION}.max_new_tokens", int)
FILTER = Key("grpo.use_dynamic_sampling", bool, False)
DRAWN_BATCHES = Key("grpo.batch_multiplier", float, 1.0)
STEPS = Key("grpo.max_num_steps", int, 1_000_000)


def write_minibatches(config: Config) -> Values:
    completions = config.batch_size * config.group_size
    return {MINIBATCH: completions // shared.equal_parts(completions, config.minibatches), MICRO_BATCH: 1}


def write_horizon(config: Config) -> Values:
    return {NEW_TOKENS: config.horizon, CONTEXT: shared.longest_tokens(config)}


def read_horizon(keys: Reading) -> int:
    if keys.settings.unread_parents and not keys.states(CONTEXT) and keys[NEW_TOKENS]:
        return int(keys[NEW_TOKENS])
    return int(min(keys[NEW_TOKENS] or keys[CONTEXT], keys[CONTEXT]))


def read_steps(keys: Reading) -> int:
    if keys[STEPS] >= STEPS.default:
        raise Unknown("The run lasts grpo.max_num_epochs, so the dataset's size decides.")
    return int(keys[STEPS])


# The cluster and the schedule.

NODES = Key("cluster.num_nodes", int, 1, slurm=slurm.NODES)
NODE_GPUS = Key("cluster.gpus_per_node", int, 1, slurm=slurm.GPUS_PER_NODE)
COLOCATED = Key(f"{GENERATION}.colocated.enabled", bool, True)
SAMPLER_NODES = Key(f"{GENERATION}.colocated.resources.num_nodes", int, 1)
SAMPLER_NODE_GPUS = Key(f"{GENERATION}.colocated.resources.gpus_per_node", int)
ASYNC = Key("grpo.async_grpo.enabled", bool, False)
MAX_AGE = Key("grpo.async_grpo.max_trajectory_age_steps", int, 1)
IN_FLIGHT = Key("grpo.async_grpo.in_flight_weight_updates", bool, False)
RECOMPUTE_KV = Key("grpo.async_grpo.recompute_kv_cache_after_weight_updates", bool, False)
ASYNC_ENGINE = Key(f"{VLLM}.async_engine", bool, False)
CONTROLLER = Key("async_rl.sampler.name", str)  # The single controller, which is only imported.
WINDOW = Key(
    "async_rl.sampler.max_staleness_versions", int, 1, others=("async_rl.sampler.max_lookahead_versions",)
)


def write_schedule(config: Config) -> Values:
    rest: Values = {
        MAX_AGE: config.off_policy,
        ASYNC_ENGINE: True,
        IN_FLIGHT: config.sync_mode != "drain",
        RECOMPUTE_KV: config.sync_mode == "in_flight_recompute",
    }
    return {ASYNC: config.off_policy > 0, **when(config.off_policy, rest)}


def read_sync_mode(keys: Reading) -> str | None:
    if not keys.knob("off_policy"):
        return None
    return "drain" if not keys[IN_FLIGHT] else "in_flight_recompute" if keys[RECOMPUTE_KV] else "in_flight"


# The samplers. vLLM makes attention data-parallel where the experts span more GPUs than a matmul does.

ENGINE = Key(f"{GENERATION}.backend", str, "vllm")
SAMPLER_TP, SAMPLER_PP = degree(VLLM, "tensor"), degree(VLLM, "pipeline")
SAMPLER_EP = degree(VLLM, "expert", "++")
MEMORY = same("kv_memory_fraction", Key(f"{VLLM}.gpu_memory_utilization", float, 0.6))
SGLANG_GPUS = Key(f"{SGLANG}.gpus_per_server", int, 1, others=(f"{SGLANG}.tp_size",))
SGLANG_MEMORY = Key(f"{SGLANG}.mem_fraction_static", float)


def read_replica(keys: Reading) -> int:
    if keys.knob("engine") == "sglang":
        return int(keys[SGLANG_GPUS])
    return int(max(keys[SAMPLER_TP], keys[SAMPLER_EP]) * keys[SAMPLER_PP])


def write_replica(config: Config) -> Values:
    return {SAMPLER_TP: 1 if config.dp_attention and config.sampler_ep > 1 else config.sampler_tp or 1}


# The trainer.

USES_MEGATRON, USES_DTENSOR = Key(f"{MEGATRON}.enabled", bool), Key(f"{DTENSOR}.enabled", bool)


def per_backend(
    megatron: str, fsdp: str, kind: type[Any], default: Any, prefix: str = "++"
) -> dict[str, Key]:
    return {
        "megatron": Key(f"{MEGATRON}.{megatron}", kind, default, prefix),
        "fsdp": Key(f"policy.{fsdp}", kind, default, prefix),
    }


RECOMPUTE = per_backend("activation_checkpointing", "dtensor_cfg.activation_checkpointing", bool, False)
OFFLOAD = per_backend("optimizer.optimizer_cpu_offload", "dtensor_cfg.cpu_offload", bool, False)
LORA = per_backend("peft.enabled", "dtensor_cfg.lora_cfg.enabled", bool, False)
LORA_RANK = per_backend("peft.dim", "dtensor_cfg.lora_cfg.dim", int, 8)
RATE = per_backend("optimizer.lr", "optimizer.kwargs.lr", float, 5e-6, prefix="")
OPTIMIZER = per_backend("optimizer.optimizer", "optimizer.name", str, "adam", prefix="")
MIN_RATE = Key(f"{MEGATRON}.optimizer.min_lr", float, 5e-7)
WARMUP_RATE = Key(f"{MEGATRON}.scheduler.lr_warmup_init", float, 5e-7, "++")
PLAIN_OPTIMIZER = {
    Key(f"{MEGATRON}.optimizer.{name}", bool): False
    for name in ("use_distributed_optimizer", "use_precision_aware_optimizer")
}


def of_backend(keys: Reading, options: dict[str, Key]) -> Key:
    return options[keys.knob("trainer_backend")]


def read_backend(keys: Reading) -> str:
    if keys[USES_MEGATRON] is not None:
        return "megatron" if keys[USES_MEGATRON] else "fsdp"
    is_named = keys.starts_from("megatron") and not keys[USES_DTENSOR]
    return "megatron" if is_named or keys[USES_DTENSOR] is False else "fsdp"


def read_optimizer(keys: Reading) -> str:
    name = keys[of_backend(keys, OPTIMIZER)].lower()
    return next((known for known in ("muon", "sgd") if known in name), "adam")


def write_optimizer(config: Config) -> Values:
    if config.optimizer == "muon":
        return {OPTIMIZER["megatron"]: "dist_muon", **PLAIN_OPTIMIZER}
    return when(config.trainer_backend == "megatron", {OPTIMIZER["megatron"]: config.optimizer})


def write_rate(config: Config) -> Values:
    rate, backend = config.learning_rate, str(config.trainer_backend)
    return {
        RATE[backend]: rate,
        **when(backend == "megatron" and rate < MIN_RATE.default, {MIN_RATE: rate, WARMUP_RATE: rate}),
    }


# Precision.

PRECISION = Key("policy.precision", str, "bfloat16")
SAMPLER_PRECISION = Key(f"{VLLM}.precision", str)
IS_MX = Key(f"{VLLM}.is_mx", bool, False, "++")
FP8 = Key(f"{MEGATRON}.fp8_cfg.enabled", bool, False, "++")
FP8_FORMAT = Key(f"{MEGATRON}.fp8_cfg.fp8", str, prefix="++")
FP8_RECIPE = Key(f"{MEGATRON}.fp8_cfg.fp8_recipe", str, "blockwise", "++")
QAT, SAMPLER_QAT = Key("policy.quant_cfg", str, prefix="++"), Key(f"{GENERATION}.quant_cfg", str, prefix="++")
QAT_FILES = {"nvfp4": "nvfp4_experts.yaml", "nvfp4_w4a16": "nvfp4_a16_mlp_only.yaml"}
QAT_SETTINGS: Values = {
    Key(f"{GENERATION}.real_quant", bool, prefix="++"): True,
    Key("policy.quant_calib_data", str, prefix="++"): "cnn_dailymail",
    Key("policy.quant_calib_size", int, prefix="++"): 512,
    Key("policy.quant_batch_size", int, prefix="++"): 1,
    Key("policy.quant_sequence_length", int, prefix="++"): 2048,
}
IGNORED = Key(f"{VLLM}.quantization_ignored_layer_kws", list, (), "++")
FIRST_LAYERS, LAST_LAYERS = (
    Key(f"{VLLM}.num_{end}_layers_in_bf16", int, 0, "++") for end in ("first", "last")
)
DTYPES = {"bf16": "bfloat16", "fp16": "float16"}
SPARES_SAMPLERS = "The keys that spare layers reach only 8-bit samplers under a BF16 trainer."


def qat_format(keys: Reading, key: Key) -> str | None:
    if not (name := (keys[key] or "").lower()):
        return None
    if "nvfp4" not in name:
        raise Unknown(f"{key.name} names a format that halfbyte doesn't know.")
    return "nvfp4_w4a16" if "a16" in name or "weight_only" in name else "nvfp4"


def read_rollout_format(keys: Reading) -> str | None:
    if keys[SAMPLER_PRECISION] == "fp8":
        return "mxfp8" if keys[IS_MX] else "fp8"
    dtype = SAMPLER_PRECISION if keys[SAMPLER_PRECISION] else PRECISION
    return qat_format(keys, SAMPLER_QAT) or pick(keys, dtype, DTYPES)


def read_train_format(keys: Reading) -> str | None:
    if is_megatron(keys) and keys[FP8]:
        return pick(keys, FP8_RECIPE, shared.FP8_RECIPES)
    return qat_format(keys, QAT) or pick(keys, PRECISION, DTYPES)


def write_formats(config: Config) -> Values:
    sampler, trainer = config.rollout_format, config.train_format
    if sampler == trainer and sampler in QAT_FILES:
        path = f"examples/modelopt/quant_configs/{QAT_FILES[sampler]}"
        return {QAT: path, SAMPLER_QAT: path, **QAT_SETTINGS}
    attention = ["q_proj", "k_proj", "v_proj", "o_proj"] + ["self_attn"] * bool(config.model_shape.latent)
    names = shared.spared_names(config, attention, ["shared_experts"], "layers.{}.")
    last, recipe = shared.last_layers(config), "blockwise" if trainer == "fp8" else trainer
    spares = sampler in EIGHT_BITS and trainer not in EIGHT_BITS
    return {
        **when(sampler in EIGHT_BITS, {SAMPLER_PRECISION: "fp8"}),
        **when(sampler == "mxfp8", {IS_MX: True}),
        **when(trainer in EIGHT_BITS, {FP8: True, FP8_FORMAT: "e4m3", FP8_RECIPE: recipe}),
        **when(spares and names, {IGNORED: names}),
        **when(spares and last, {LAST_LAYERS: last}),
    }


def spared(keys: Reading) -> list[str] | None:
    formats = {keys.knob("rollout_format"), keys.knob("train_format")}
    if formats & QAT_FILES.keys():
        name = (keys[QAT] or keys[SAMPLER_QAT]).lower()
        return ["self_attn"] * bool(re.search("experts|mlp", name)) + ["shared_experts"] * ("experts" in name)
    if formats <= DTYPES.keys():
        return None
    return [*keys[IGNORED], *(f"layers.{layer}." for layer in range(min(keys[FIRST_LAYERS], 1000)))]


# The algorithm.

KL = Key("loss_fn.reference_policy_kl_penalty", float, 0.01)
SKIP_REFERENCE = Key("grpo.skip_reference_policy_logprobs_calculation", bool, False, "++")
WEIGHTING = Key("loss_fn.use_importance_sampling_correction", bool, False)
BOUND_TYPE = Key("loss_fn.truncated_importance_sampling_type", str, "tis")
UPPER, LOWER = (Key(f"loss_fn.truncated_importance_sampling_ratio{end}", float) for end in ("", "_min"))
SEQUENCE_RATIOS = Key("loss_fn.sequence_level_importance_ratios", bool, False, "++")
TOKEN_LOSS = Key("loss_fn.token_level_loss", bool, True, "++")
UNCLIPPED = Key("loss_fn.disable_ppo_ratio", bool, False)
SAVES = Key("checkpointing.enabled", bool, True)
SAVE_PERIOD = unless_zero("checkpoint_every", Key("checkpointing.save_period", int))


def read_correction(keys: Reading) -> str:
    if not keys[WEIGHTING]:
        return "none"
    if keys[BOUND_TYPE] != "tis":
        return "masked"
    return "truncated" if keys[UPPER] else "decoupled"


def write_correction(config: Config) -> Values:
    correction, (lower, upper) = config.importance_correction, shared.MASK_BOUNDS
    return {
        WEIGHTING: correction != "none",
        **when(correction == "truncated", {BOUND_TYPE: "tis", UPPER: shared.TRUNCATION}),
        **when(correction == "masked", {BOUND_TYPE: "icepop", UPPER: upper, LOWER: lower}),
    }


NOT_EXPORTED = "No key for that value is exported."
ROWS = [
    Row("rollout_format", [SAMPLER_PRECISION], read_rollout_format, write_formats, shared.NO_FORMAT),
    Row("train_format", [FP8_RECIPE], read_train_format, limit=shared.NO_FORMAT),
    *shared.spared_rows(spared, f"Its 4-bit recipes choose their own layers. {SPARES_SAMPLERS}"),
    Row(
        "bf16_last_fraction",
        [],
        lambda keys: shared.last_fraction(keys, keys[LAST_LAYERS]),
        limit=f"It counts whole layers. {SPARES_SAMPLERS}",
    ),
    shared.USUAL_BACKWARD,
    Row(
        "activation_scale",
        [],
        lambda keys: "per_tensor" if keys.knob("rollout_format") == "nvfp4" else None,
        limit="Its scales are calibrated beforehand. Per-token scales exist in a later version, and are not exported.",
    ),
    same("batch_size", BATCH),
    same("group_size", GROUP),
    Row(
        "minibatches",
        [MINIBATCH],
        lambda keys: min(keys[BATCH], max(1, keys[BATCH] * keys[GROUP] // keys[MINIBATCH])),
        write_minibatches,
        "The completions must divide equally among the updates.",
        "It counts the completions of one update, so set minibatches to batch_size x group_size divided by it.",
    ),
    Row("horizon", [NEW_TOKENS, CONTEXT], read_horizon, write_horizon),
    shared.prompts(Key("data.max_input_seq_length", int)),
    same("turns", Key("grpo.max_rollout_turns", int, 1)),
    shared.dynamic_sampling(FILTER, lambda _: {}, lambda keys: keys[DRAWN_BATCHES] * keys[BATCH]),
    Row("steps", [STEPS], read_steps, lambda c: {STEPS: c.steps}),
    same("seed", Key("grpo.seed", int)),
    Row(
        "placement",
        [COLOCATED],
        lambda keys: "colocated" if keys[COLOCATED] else "split",
        lambda c: {COLOCATED: c.placement == "colocated"},
    ),
    Row(
        "gpus",
        [NODES, NODE_GPUS],
        lambda keys: keys[NODES] * keys[NODE_GPUS],
        lambda c: on_nodes(c, c.gpus, NODES, NODE_GPUS),
        how="Set gpus to the nodes times the GPUs of each.",
    ),
    Row(
        "sampler_gpus",
        [],
        lambda keys: (
            keys[SAMPLER_NODES] * (keys[SAMPLER_NODE_GPUS] or keys[NODE_GPUS]) if is_split(keys) else None
        ),
        lambda c: when(c.placement == "split", on_nodes(c, c.sampler_gpus, SAMPLER_NODES, SAMPLER_NODE_GPUS)),
    ),
    Row(
        "off_policy",
        [MAX_AGE],
        lambda keys: keys[WINDOW] if keys[CONTROLLER] else keys[MAX_AGE] if keys[ASYNC] else 0,
        write_schedule,
    ),
    Row("sync_interval", [], lambda _: 1, limit="It syncs weights every step."),
    Row(
        "staleness_rule",
        [],
        lambda keys: "drop" if keys[CONTROLLER] == "windowed" else "admit",
        limit="run_grpo.py reserves each batch for its step, and drops nothing.",
    ),
    Row("sync_mode", [IN_FLIGHT], read_sync_mode),
    Row("engine", [], lambda keys: pick(keys, ENGINE, shared.ENGINES), limit=NOT_EXPORTED),
    Row("sampler_tp", [SAMPLER_TP], read_replica, write_replica),
    same("sampler_ep", SAMPLER_EP),
    Row(
        "dp_attention",
        [],
        lambda keys: keys[SAMPLER_EP] > keys[SAMPLER_TP],
        limit="It comes only with expert parallelism.",
    ),
    shared.kv_format(Key(f"{VLLM}.kv_cache_dtype", str, "auto"), "fp8"),
    MEMORY._replace(
        read=lambda keys: keys[SGLANG_MEMORY] if keys.knob("engine") == "sglang" else MEMORY.read(keys)
    ),
    same("max_concurrent", Key(f"{GENERATION}.vllm_kwargs.max_num_seqs", int, prefix="++")),
    same("prefix_caching", Key(f"{VLLM}.enable_prefix_caching", bool, True, "++")),
    opposite("cuda_graphs", Key(f"{VLLM}.enforce_eager", bool, False, "++")),
    Row(
        "trainer_backend",
        [USES_MEGATRON],
        read_backend,
        lambda c: {USES_MEGATRON: c.trainer_backend == "megatron", USES_DTENSOR: c.trainer_backend == "fsdp"},
    ),
    by_backend("trainer_tp", degree(MEGATRON, "tensor_model"), degree(DTENSOR, "tensor")),
    parallelism.pipeline(
        degree(MEGATRON, "pipeline_model"),
        *(
            Key(f"{MEGATRON}.num_layers_in_{end}_pipeline_stage", int, prefix="++")
            for end in ("first", "last")
        ),
    ),
    by_backend("trainer_cp", degree(MEGATRON, "context"), degree(DTENSOR, "context")),
    by_backend("trainer_ep", degree(MEGATRON, "expert_model"), degree(DTENSOR, "expert", "++")),
    Row(
        "recompute",
        [],
        lambda keys: "full" if keys[of_backend(keys, RECOMPUTE)] else "none",
        lambda c: {RECOMPUTE[str(c.trainer_backend)]: c.recompute != "none"},
        "It recomputes whole layers, or nothing.",
    ),
    Row(
        "offload",
        [],
        lambda keys: keys[of_backend(keys, OFFLOAD)] or not is_split(keys),
        lambda c: when(c.offload and c.placement == "split", {OFFLOAD[str(c.trainer_backend)]: True}),
        "A colocated trainer always offloads while the samplers run.",
    ),
    Row(
        "lora_rank",
        [],
        lambda keys: keys[of_backend(keys, LORA_RANK)] if keys[of_backend(keys, LORA)] else 0,
        lambda c: when(
            c.lora_rank, {LORA[str(c.trainer_backend)]: True, LORA_RANK[str(c.trainer_backend)]: c.lora_rank}
        ),
    ),
    Row("critic", [], lambda keys: keys.starts_from("run_ppo"), limit="run_grpo.py has no critic."),
    Row(
        "reference_model",
        [],
        lambda keys: keys[KL] > 0,
        lambda c: when(not c.kl_coef, {SKIP_REFERENCE: True}),
        "It runs the reference pass for a KL penalty, and only then.",
    ),
    same("kl_coef", KL),
    Row("importance_correction", [WEIGHTING, BOUND_TYPE], read_correction, write_correction),
    Row(
        "loss",
        [],
        lambda keys: "unclipped" if keys[UNCLIPPED] else "gspo" if keys[SEQUENCE_RATIOS] else "clipped",
        lambda c: when(c.loss == "gspo", {SEQUENCE_RATIOS: True, TOKEN_LOSS: False}),
        NOT_EXPORTED,
    ),
    shared.routing_replay({Key("policy.router_replay.enabled", bool, False, "++"): True}),
    Row("optimizer", [], read_optimizer, write_optimizer),
    Row("learning_rate", list(RATE.values()), lambda keys: keys[of_backend(keys, RATE)], write_rate),
    SAVE_PERIOD._replace(read=lambda keys: SAVE_PERIOD.read(keys) if keys[SAVES] else 0),
    unless_zero("eval_every", Key("grpo.val_period", int)),
]

RULES = [
    shared.COLOCATED_IS_SYNCHRONOUS,
    Rule(
        lambda c: "fp16" in (c.rollout_format, c.train_format),
        "FP16 exists, but is not exported.",
        lambda c: {side: "bf16" for side in SIDES if getattr(c, side) == "fp16"},
    ),
    shared.NVFP4_NEEDS_EXPERTS,
    shared.on_both_sides(*QAT_FILES),
    Rule(
        lambda c: c.importance_correction == "none" and (c.off_policy or c.rollout_format in EIGHT_BITS),
        "It refuses asynchronous or FP8 rollouts without importance weights.",
        {"importance_correction": "decoupled"},
    ),
    Rule(
        lambda c: c.kv_format == "fp8" and (c.off_policy or c.rollout_format != "fp8"),
        "It refuses an FP8 KV cache with asynchronous rollouts, or without FP8 weights.",
        {"kv_format": "bf16"},
    ),
    shared.EXPERTS_SPAN_THE_REPLICA,
    shared.NEEDS_MEGATRON,
    *parallelism.MEGATRON_RULES,
]

TABLE = Table(
    "NeMo RL",
    "NVIDIA-NeMo/RL",
    "7ea279abfbeb",
    signature=re.compile(
        r"\brun_\w{0,20}grpo\w{0,30}\.py|(?<![\w./-])(grpo\.(num_|max_|val_|use_|async_|seed)|policy\.(model_name|generation\.|megatron_cfg\.|dtensor_cfg\.))"
    ),
    base_recipes="grpo_math_1B",
    checkpoint=Key("policy.model_name", str, "Qwen/Qwen2.5-1.5B"),
    program=lambda _: ["python", "examples/run_grpo.py"],
    rows=ROWS,
    rules=RULES,
    to_supply="your data and environment",
)
