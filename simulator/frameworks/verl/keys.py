"""verl's keys, with the defaults of its ppo_trainer.yaml."""

import json
import math
import re

from ...config import Config
from ..common import shared
from ..common.reading import Key, Reading, Unknown
from ..common.shared import by_backend, is_megatron, is_split, on_nodes
from ..common.table import File, Row, Rule, Table, Values, choice, opposite, pick, same, unless_zero, when
from ..shell import slurm

MODEL, ACTOR, ROLLOUT = (f"actor_rollout_ref.{part}" for part in ("model", "actor", "rollout"))
MEGATRON, FSDP = f"{ACTOR}.megatron", f"{ACTOR}.fsdp_config"
TRANSFORMER = f"{MEGATRON}.override_transformer_config"
CORRECTION = "algorithm.rollout_correction"

# The schedule. Besides the three modes of the usual trainer, two experimental programs have their own.

MODE = Key("trainer.v1.trainer_mode", str, "sync")
WARMUP = {
    mode: Key(f"trainer.v1.{mode}.num_warmup_batches", int, 1)
    for mode in ("separate_async", "colocate_async")
}
UPDATES_PER_SYNC = Key("trainer.v1.separate_async.parameter_sync_step", int, 4)
MAX_SPAN = Key("trainer.v1.sampler.max_off_policy_threshold", int, 8)
STRATEGY = Key("trainer.v1.sampler.max_off_policy_strategy", str, "drop")
STALE_SHARE = Key("async_training.staleness_threshold", float, 0.1)
STEPS_PER_SYNC = Key("async_training.trigger_parameter_sync_step", int, 4)
UPDATES_PER_STEP = Key("async_training.require_batches", int, 1)
PARTIAL_ROLLOUT = Key("async_training.partial_rollout", bool, True)
GROUPS_PER_REPLICA = Key("async_training.concurrent_samples_per_replica", int, 16)
HYBRID_ENGINE = Key("actor_rollout_ref.hybrid_engine", bool, True)
TRANSPORT = Key(f"{ROLLOUT}.checkpoint_engine.backend", str, "nccl")
TRANSPORTS = {"broadcast": "nccl naive", "p2p": "nixl mooncake kimi_ckpt_engine"}

NODES = Key("trainer.nnodes", int, 1, slurm=slurm.NODES)
NODE_GPUS = Key("trainer.n_gpus_per_node", int, 8, slurm=slurm.GPUS_PER_NODE)
SAMPLER_NODES = Key(f"{ROLLOUT}.nnodes", int, 0), Key(f"{ROLLOUT}.n_gpus_per_node", int)
EXPERIMENTAL_NODES = Key("rollout.nnodes", int, 1), Key("rollout.n_gpus_per_node", int, 8)


def mode_of(keys: Reading) -> str:
    if keys.starts_from("fully_async") or any(
        map(keys.states, (STALE_SHARE, STEPS_PER_SYNC, UPDATES_PER_STEP))
    ):
        return "fully_async"
    if keys.starts_from("one_step_off") or any(map(keys.states, EXPERIMENTAL_NODES)):
        return "one_step_off"
    return pick(keys, MODE, {mode: mode for mode in ("sync", *WARMUP)}) or "sync"


def mode_for(config: Config) -> str:
    if config.off_policy == 0:
        return "sync"
    if config.placement == "colocated":
        return "colocate_async"
    return "fully_async" if config.sync_interval > 1 or config.sync_mode == "drain" else "separate_async"


def write_schedule(config: Config) -> Values:
    mode, lag = mode_for(config), config.off_policy
    if mode == "fully_async":
        return {
            HYBRID_ENGINE: False,
            STALE_SHARE: round((lag + 1) / config.sync_interval - 1, 6),
            STEPS_PER_SYNC: config.sync_interval,
            PARTIAL_ROLLOUT: config.sync_mode != "drain",
        }
    if mode == "sync":
        return {MODE: mode}
    strategy = "wait" if config.staleness_rule == "admit" else "drop"
    return {MODE: mode, WARMUP[mode]: lag, MAX_SPAN: lag + 1, STRATEGY: strategy}


def read_lag(keys: Reading) -> int:
    if (mode := mode_of(keys)) == "fully_async":  # The threshold is a share of the groups, not a lag.
        return int(math.ceil(round(keys[STEPS_PER_SYNC] * (1 + keys[STALE_SHARE]), 2)) - 1)
    return int(min(keys[WARMUP[mode]], keys[MAX_SPAN] - 1) if mode in WARMUP else mode == "one_step_off")


def read_staleness_rule(keys: Reading) -> str:
    """Submission is paced under `drop` too, so a limit beyond that pace discards next to nothing."""
    mode = mode_of(keys)
    drops = mode in WARMUP and keys[STRATEGY] == "drop" and keys[MAX_SPAN] <= keys[WARMUP[mode]] + 1
    return "drop" if drops else "admit"


def read_sync_mode(keys: Reading) -> str | None:
    if (mode := mode_of(keys)) == "sync":
        return None
    drains = mode == "one_step_off" or (mode == "fully_async" and not keys[PARTIAL_ROLLOUT])
    return "drain" if drains else "in_flight_recompute"


def read_sampler_gpus(keys: Reading) -> int | None:
    if not is_split(keys):
        return None
    nodes, per_node = SAMPLER_NODES if mode_of(keys) == "separate_async" else EXPERIMENTAL_NODES
    return int(keys[nodes] * (keys[per_node] or keys[NODE_GPUS]))


def write_sampler_gpus(config: Config) -> Values:
    keys = EXPERIMENTAL_NODES if mode_for(config) == "fully_async" else SAMPLER_NODES
    return on_nodes(config, config.sampler_gpus, *keys) if config.placement == "split" else {}


# The batch, which verl counts in prompts.

BATCH = Key("data.train_batch_size", int, 1024)
MINIBATCH = Key(f"{ACTOR}.ppo_mini_batch_size", int, 256)
STEPS = Key("trainer.total_training_steps", int)
TOTAL_PROMPTS = Key("rollout.total_rollout_steps", int)
HORIZON = Key("data.max_response_length", int, 512)
PROMPT_CAP = Key("data.max_prompt_length", int, 512)
MULTI_TURN = Key(f"{ROLLOUT}.multi_turn.enable", bool, False)
TURNS = Key(f"{ROLLOUT}.multi_turn.max_assistant_turns", int, others=(f"{ROLLOUT}.multi_turn.max_turns",))
FILTER_GROUPS = Key("algorithm.filter_groups.enable", bool, False, "++")
SEED = Key("data.seed", int)


def write_batch(config: Config) -> Values:
    updates, mode = shared.equal_parts(config.batch_size, config.minibatches), mode_for(config)
    return {
        BATCH: 0 if mode == "fully_async" else config.batch_size,
        MINIBATCH: config.batch_size // updates,
        **when(mode == "fully_async", {UPDATES_PER_STEP: updates}),
        **when(mode == "separate_async", {UPDATES_PER_SYNC: updates}),
    }


def read_batch(keys: Reading) -> int:
    return int(keys[MINIBATCH] * keys[UPDATES_PER_STEP] if mode_of(keys) == "fully_async" else keys[BATCH])


def read_steps(keys: Reading) -> int:
    if mode_of(keys) == "fully_async" and keys[TOTAL_PROMPTS]:
        return int(keys[TOTAL_PROMPTS] // keys.knob("batch_size"))
    if keys[STEPS] is None:
        raise Unknown("The run lasts trainer.total_epochs, so the dataset's size decides.")
    return int(keys[STEPS])


def write_steps(config: Config) -> Values:
    is_fully_async = mode_for(config) == "fully_async"
    return {TOTAL_PROMPTS: config.steps * config.batch_size} if is_fully_async else {STEPS: config.steps}


def read_turns(keys: Reading) -> int:
    if keys[MULTI_TURN] and not keys[TURNS]:
        raise Unknown("Rollouts have several turns, and no cap.")
    return int(keys[TURNS] or 1) if keys[MULTI_TURN] else 1


# The samplers.

ENGINE = Key(f"{ROLLOUT}.name", str)
SAMPLER_TP = Key(f"{ROLLOUT}.tensor_model_parallel_size", int, 2)
SAMPLER_DP = Key(f"{ROLLOUT}.data_parallel_size", int, 1)
MAX_SEQUENCES = Key(f"{ROLLOUT}.max_num_seqs", int, 256)
KV_DTYPES = {
    name: Key(f"{ROLLOUT}.engine_kwargs.{name}.kv_cache_dtype", str, "auto", "+")
    for name in ("vllm", "sglang")
}


def write_replica(config: Config) -> Values:
    gpus = config.sampler_tp or 1
    return {SAMPLER_TP: 1, SAMPLER_DP: gpus} if config.dp_attention else {SAMPLER_TP: gpus}


def read_concurrency(keys: Reading) -> int:
    if mode_of(keys) == "fully_async":
        return int(min(keys[MAX_SEQUENCES], keys[GROUPS_PER_REPLICA] * keys.knob("group_size")))
    return int(keys[MAX_SEQUENCES])


def write_concurrency(config: Config) -> Values:
    groups = math.ceil(config.max_concurrent / config.group_size)
    return {
        MAX_SEQUENCES: config.max_concurrent,
        **when(mode_for(config) == "fully_async", {GROUPS_PER_REPLICA: groups}),
    }


def write_kv_format(config: Config) -> Values:
    spelt = "fp8_e4m3" if config.engine == "sglang" else "fp8"
    return (
        {KV_DTYPES[config.engine]: spelt} if config.kv_format == "fp8" and config.engine in KV_DTYPES else {}
    )


# The trainer.

MODEL_ENGINE = Key("model_engine", str, "dp")
ACTOR_STRATEGY = Key(f"{ACTOR}.strategy", str)
DYNAMIC_BATCHES = Key(f"{ACTOR}.use_dynamic_bsz", bool, False)  # Without it, micro-batch sizes are required.
ULYSSES = Key(f"{ACTOR}.ulysses_sequence_parallel_size", int, 1)
ENGINE_ULYSSES = Key(f"{FSDP}.ulysses_sequence_parallel_size", int, 1)
CONTEXT = by_backend("trainer_cp", Key(f"{MEGATRON}.context_parallel_size", int, 1), ULYSSES)
CHECKPOINTING = Key(f"{MODEL}.enable_gradient_checkpointing", bool, True)
GRANULARITY = Key(f"{TRANSFORMER}.recompute_granularity", str, "none", "++")
WHOLE_LAYERS: Values = {
    Key(f"{TRANSFORMER}.recompute_method", str, prefix="++"): "uniform",
    Key(f"{TRANSFORMER}.recompute_num_layers", int, prefix="++"): 1,
}
OFFLOADS = {
    backend: [Key(f"{section}.{part}_offload", bool, False) for part in ("param", "optimizer")]
    for backend, section in (("megatron", MEGATRON), ("fsdp", FSDP))
}
LORA_RANKS = {"fsdp": Key(f"{MODEL}.lora_rank", int, 0), "megatron": Key(f"{MODEL}.lora.rank", int, 0)}


def read_backend(keys: Reading) -> str:
    named = keys[ACTOR_STRATEGY] or ("megatron" if keys.starts_from("megatron") else keys[MODEL_ENGINE])
    return "megatron" if "megatron" in (named, keys[MODEL_ENGINE]) else "fsdp"


def read_recompute(keys: Reading) -> str | None:
    if is_megatron(keys):
        return pick(keys, GRANULARITY, {name: name for name in ("none", "selective", "full")})
    return "full" if keys[CHECKPOINTING] else "none"


def write_recompute(config: Config) -> Values:
    if config.trainer_backend != "megatron":
        return {CHECKPOINTING: config.recompute != "none"}
    granularity = when(config.recompute != "none", {GRANULARITY: str(config.recompute)})
    return {**granularity, **when(config.recompute == "full", WHOLE_LAYERS)}


# Precision.

QUANTIZATION = Key(f"{ROLLOUT}.quantization", str)
SAMPLER_DTYPE = Key(f"{ROLLOUT}.dtype", str, "bfloat16")
TRAINER_DTYPES = {
    "megatron": Key(f"{MEGATRON}.dtype", str, "bfloat16"),
    "fsdp": Key(f"{FSDP}.dtype", str, "bfloat16"),
}
DTYPES = {"bf16": "bfloat16 bf16 auto", "fp16": "float16 fp16"}
FP8 = Key(f"{TRANSFORMER}.fp8", str, prefix="+")
FP8_RECIPE = Key(f"{TRANSFORMER}.fp8_recipe", str, "delayed", "+")
QAT_SECTIONS = (f"{MEGATRON}.qat", f"{FSDP}.qat", f"{ACTOR}.qat")
QAT, QAT_MODE, QAT_IGNORED, QAT_FILE = (
    [Key(f"{section}.{name}", kind, default) for section in QAT_SECTIONS]
    for name, kind, default in (
        ("enable", bool, False),
        ("mode", str, "w4a16"),
        ("ignore_patterns", list, ()),
        ("quantization_config_path", str, None),
    )
)
MODELOPT = {"quant_method": "modelopt", "quant_algo": "NVFP4", "group_size": 16, "ignore": ["lm_head"]}


def qat_format(keys: Reading) -> str | None:
    modes = (mode for switch, mode in zip(QAT, QAT_MODE, strict=True) if keys[switch])
    return next((pick(keys, mode, {"nvfp4_w4a16": "w4a16", "nvfp4": "w4a4"}) for mode in modes), None)


def read_rollout_format(keys: Reading) -> str | None:
    quantized = pick(keys, QUANTIZATION, {"fp8": "fp8", "mxfp8": "mxfp8"})
    return qat_format(keys) or quantized or pick(keys, SAMPLER_DTYPE, DTYPES)


def read_train_format(keys: Reading) -> str | None:
    if is_megatron(keys) and keys[FP8]:
        return pick(keys, FP8_RECIPE, shared.FP8_RECIPES)
    return qat_format(keys) or pick(keys, TRAINER_DTYPES[keys.knob("trainer_backend")], DTYPES)


def write_formats(config: Config) -> Values:
    sampler, trainer = config.rollout_format, config.train_format
    if sampler == trainer == "nvfp4_w4a16":
        spared = shared.spared_names(
            config, ["*self_attn*", "*self_attention*"], ["*shared_experts*"], "*layers.{}.*"
        )
        return {
            QAT[0]: True,
            QAT_MODE[0]: "w4a16",
            QAT_IGNORED[0]: ["lm_head", "*mlp.gate", *spared],
            QAT_FILE[0]: File("halfbyte-nvfp4_w4a16.json", json.dumps(MODELOPT) + "\n"),
        }
    return {
        **when(sampler == "fp8", {QUANTIZATION: "fp8"}),
        **when(sampler == "fp16", {SAMPLER_DTYPE: "float16"}),
        **when(trainer == "fp16", {TRAINER_DTYPES["megatron"]: "float16"}),
        **when(trainer == "fp8", {FP8: "hybrid", FP8_RECIPE: "blockwise"}),
    }


def spared(keys: Reading) -> list[str] | None:
    if {keys.knob("rollout_format"), keys.knob("train_format")} <= DTYPES.keys():
        return None
    return [
        name for switch, names in zip(QAT, QAT_IGNORED, strict=True) if keys[switch] for name in keys[names]
    ]


# The algorithm.

ESTIMATOR = Key("algorithm.adv_estimator", str, "gae")
CRITIC = Key("critic.enable", bool)
KL_LOSS, KL_LOSS_COEF = Key(f"{ACTOR}.use_kl_loss", bool, False), Key(f"{ACTOR}.kl_loss_coef", float, 0.001)
KL_REWARD = Key("algorithm.use_kl_in_reward", bool, False)
KL_REWARD_COEF = Key("algorithm.kl_ctrl.kl_coef", float, 0.001)
BYPASS = Key(f"{CORRECTION}.bypass_mode", bool, others=(f"{CORRECTION}.bypass_old_logprob_for_rollout",))
WEIGHTING = Key(f"{CORRECTION}.rollout_is", str, others=("algorithm.rollout_is",))
THRESHOLD = Key(f"{CORRECTION}.rollout_is_threshold", str, "2.0", others=("algorithm.rollout_is_threshold",))
REJECTION = Key(f"{CORRECTION}.rollout_rs", str)
OLD_MODE, OLD_LEVEL = (
    Key("algorithm.rollout_is_mode", str, "truncate"),
    Key("algorithm.rollout_is_level", str, "token"),
)
OLD_CAP = Key(f"{ACTOR}.tis_imp_ratio_cap", float, -1.0)
REPLAY = Key(f"{MEGATRON}.router_replay.mode", str, "disabled", others=(f"{ACTOR}.router_replay.mode",))
SAMPLER_REPLAY = Key(f"{ROLLOUT}.enable_rollout_routing_replay", bool, False)
OPTIMIZER = Key(f"{ACTOR}.optim.optimizer", str, "adam")
LOSSES = {
    "clipped": "vanilla clip_cov kl_cov bypass_mode",
    "gspo": "gspo",
    "cispo": "cispo",
    "soft": "sapo",
    "unclipped": "gpg",
}


def read_correction(keys: Reading) -> str:
    if keys[REJECTION]:
        return "masked"
    if keys[WEIGHTING] in (None, "False"):
        return "truncated" if keys[OLD_CAP] > 0 else "none"
    if "_" in keys[THRESHOLD] or keys[OLD_MODE] != "truncate":
        return "masked"
    return "decoupled" if keys[BYPASS] is False and not keys.states(THRESHOLD) else "truncated"


def write_correction(config: Config) -> Values:
    correction = config.importance_correction
    thresholds = {"truncated": str(shared.TRUNCATION), "masked": "_".join(map(str, shared.MASK_BOUNDS))}
    return {
        **when(correction != "none", {WEIGHTING: config.ratio_level}),
        **({THRESHOLD: thresholds[correction]} if correction in thresholds else {}),
    }


def read_ratio_level(keys: Reading) -> str | None:
    if keys.knob("importance_correction") == "none":
        return None
    levels = f"{keys[WEIGHTING]} {keys[REJECTION]} {keys[OLD_LEVEL]}"
    return "sequence" if re.search("seq|geometric", levels) else "token"


def read_old_policy_pass(keys: Reading) -> bool:
    return mode_of(keys) not in ("fully_async", "one_step_off") if keys[BYPASS] is None else not keys[BYPASS]


ROWS = [
    Row(
        "rollout_format",
        [QUANTIZATION, SAMPLER_DTYPE],
        read_rollout_format,
        write_formats,
        shared.NO_FORMAT,
        "Set rollout_format.",
    ),
    Row(
        "train_format", [FP8, FP8_RECIPE], read_train_format, limit=shared.NO_FORMAT, how="Set train_format."
    ),
    *shared.spared_rows(spared, "Its FP8 takes every linear layer."),
    shared.USUAL_BACKWARD,
    Row("batch_size", [BATCH], read_batch, write_batch),
    same("group_size", Key(f"{ROLLOUT}.n", int, 1)),
    Row(
        "minibatches",
        [MINIBATCH],
        lambda keys: max(1, keys.knob("batch_size") // keys[MINIBATCH]),
        limit="The prompts must divide equally among the updates.",
        how="It counts the prompts of one update, so set minibatches to batch_size divided by it.",
    ),
    Row(
        "horizon",
        [HORIZON],
        lambda keys: keys[HORIZON],
        lambda c: {HORIZON: c.horizon, PROMPT_CAP: shared.prompt_cap(c)},
    ),
    Row("prompt_tokens", [PROMPT_CAP], lambda _: None, how="It is a cap, so set prompt_tokens to the mean."),
    Row("turns", [TURNS], read_turns, lambda c: when(c.turns > 1, {MULTI_TURN: True, TURNS: c.turns})),
    shared.dynamic_sampling(FILTER_GROUPS, lambda c: when(c.oversampling > 1, {FILTER_GROUPS: True})),
    Row("steps", [STEPS], read_steps, write_steps),
    Row(
        "seed", [SEED], lambda keys: keys[SEED], lambda c: {SEED: c.seed, Key(f"{ROLLOUT}.seed", int): c.seed}
    ),
    Row(
        "placement",
        [MODE, HYBRID_ENGINE],
        lambda keys: "colocated" if mode_of(keys) in ("sync", "colocate_async") else "split",
        write_schedule,
        how="Set placement and off_policy.",
    ),
    Row(
        "gpus",
        [NODES, NODE_GPUS],
        lambda keys: keys[NODES] * keys[NODE_GPUS] + (keys.knob("sampler_gpus") or 0),
        lambda c: on_nodes(c, shared.trainer_gpus(c), NODES, NODE_GPUS),
        how="Set gpus to the nodes times the GPUs of each, with those of split samplers.",
    ),
    Row(
        "sampler_gpus",
        SAMPLER_NODES,
        read_sampler_gpus,
        write_sampler_gpus,
        how="Set sampler_gpus to their number.",
    ),
    Row(
        "off_policy",
        [MAX_SPAN, STALE_SHARE],
        read_lag,
        how="Set off_policy to the most steps that a rollout may lag.",
    ),
    Row(
        "sync_interval",
        [STEPS_PER_SYNC],
        lambda keys: keys[STEPS_PER_SYNC] if mode_of(keys) == "fully_async" else 1,
        limit="Colocated samplers get weights every step.",
    ),
    Row(
        "staleness_rule",
        [STRATEGY],
        read_staleness_rule,
        limit="It has no queue, and drops only with a weight sync in flight at every step.",
        how="Set staleness_rule to admit for wait, or to drop.",
    ),
    Row(
        "sync_mode",
        [PARTIAL_ROLLOUT],
        read_sync_mode,
        limit="It prefills running rollouts again after a weight sync.",
        how="Set sync_mode to in_flight_recompute, or to drain.",
    ),
    Row(
        "sync_transport",
        [],
        lambda keys: (
            pick(keys, TRANSPORT, TRANSPORTS | {"delta": "delta_sharded"}) if is_split(keys) else None
        ),
        lambda c: when(
            c.placement == "split", {TRANSPORT: TRANSPORTS.get(c.sync_transport, "nccl").split()[0]}
        ),
        "Deltas are not exported.",
    ),
    choice("engine", ENGINE, {name: name for name in ("vllm", "sglang", "trtllm")}),
    Row("sampler_tp", [SAMPLER_TP], lambda keys: keys[SAMPLER_TP] * keys[SAMPLER_DP], write_replica),
    Row(
        "dp_attention",
        [],
        lambda keys: keys[SAMPLER_DP] > 1,
        limit="A replica of one GPU has nothing to split.",
    ),
    same("sampler_ep", Key(f"{ROLLOUT}.expert_parallel_size", int, 1)),
    Row(
        "kv_format",
        [],
        lambda keys: pick(keys, KV_DTYPES.get(keys.knob("engine"), KV_DTYPES["vllm"]), shared.KV_FORMATS),
        write_kv_format,
    ),
    same("kv_memory_fraction", Key(f"{ROLLOUT}.gpu_memory_utilization", float, 0.5)),
    Row("max_concurrent", [MAX_SEQUENCES], read_concurrency, write_concurrency),
    same("prefix_caching", Key(f"{ROLLOUT}.enable_prefix_caching", bool, True)),
    opposite("cuda_graphs", Key(f"{ROLLOUT}.enforce_eager", bool, False)),
    Row(
        "trainer_backend",
        [ACTOR_STRATEGY, MODEL_ENGINE],
        read_backend,
        lambda c: {
            **when(c.trainer_backend == "megatron", {MODEL_ENGINE: "megatron"}),
            DYNAMIC_BATCHES: True,
        },
        how="Set trainer_backend to fsdp or megatron.",
    ),
    by_backend("trainer_tp", Key(f"{MEGATRON}.tensor_model_parallel_size", int, 1)),
    by_backend("trainer_pp", Key(f"{MEGATRON}.pipeline_model_parallel_size", int, 1)),
    CONTEXT._replace(
        read=lambda keys: max(CONTEXT.read(keys), 1 if is_megatron(keys) else keys[ENGINE_ULYSSES])
    ),
    by_backend("trainer_ep", Key(f"{MEGATRON}.expert_model_parallel_size", int, 1))._replace(
        write=lambda c: when(
            c.trainer_backend == "megatron" and c.model_shape.experts,
            {
                Key(f"{MEGATRON}.expert_model_parallel_size", int): c.trainer_ep or 1,
                Key(f"{MEGATRON}.expert_tensor_parallel_size", int): shared.expert_tp(c),
            },
        )
    ),
    Row(
        "recompute",
        [GRANULARITY, CHECKPOINTING],
        read_recompute,
        write_recompute,
        "FSDP recomputes whole layers.",
        "Set recompute.",
    ),
    Row(
        "offload",
        OFFLOADS["fsdp"],
        lambda keys: any([keys[key] for key in OFFLOADS[keys.knob("trainer_backend")]]),  # noqa: C419  Each is read.
        lambda c: dict.fromkeys(OFFLOADS[str(c.trainer_backend)], bool(c.offload)),
    ),
    Row(
        "lora_rank",
        list(LORA_RANKS.values()),
        lambda keys: max(keys[key] for key in LORA_RANKS.values()),
        lambda c: when(c.lora_rank, {LORA_RANKS[str(c.trainer_backend)]: c.lora_rank}),
    ),
    Row(
        "critic",
        [ESTIMATOR],
        lambda keys: keys[ESTIMATOR] == "gae" if keys[CRITIC] is None else keys[CRITIC],
        lambda c: {ESTIMATOR: "gae" if c.critic else "grpo"},
        how="Set critic=true for gae, which alone trains one.",
    ),
    Row(
        "reference_model",
        [KL_LOSS, KL_REWARD],
        lambda keys: keys[KL_REWARD] | keys[KL_LOSS],
        lambda c: {KL_LOSS: c.reference_model or c.kl_coef > 0},
        "A KL penalty needs the reference pass.",
    ),
    Row(
        "kl_coef",
        [KL_LOSS_COEF],
        lambda keys: float(
            (keys[KL_LOSS] and keys[KL_LOSS_COEF]) or (keys[KL_REWARD] and keys[KL_REWARD_COEF])
        ),
        lambda c: when(c.reference_model or c.kl_coef, {KL_LOSS_COEF: c.kl_coef}),
    ),
    Row(
        "recompute_logprobs",
        [BYPASS],
        read_old_policy_pass,
        lambda c: {BYPASS: not c.recompute_logprobs and c.importance_correction == "none"},
        "Importance weights need the old-policy pass.",
        "Set recompute_logprobs to the opposite.",
    ),
    Row(
        "importance_correction",
        [WEIGHTING, THRESHOLD],
        read_correction,
        write_correction,
        how="Set importance_correction.",
    ),
    Row("ratio_level", [], read_ratio_level, limit="There are no importance weights to act on."),
    choice("loss", Key(f"{ACTOR}.policy_loss.loss_mode", str, "vanilla"), LOSSES),
    Row(
        "routing_replay",
        [SAMPLER_REPLAY],
        lambda keys: keys[REPLAY] == "R3" or keys[SAMPLER_REPLAY],
        lambda c: when(c.routing_replay and c.model_shape.experts, {REPLAY: "R3", SAMPLER_REPLAY: True}),
    ),
    Row(
        "optimizer",
        [],
        lambda keys: pick(
            keys, OPTIMIZER, {"adam": "adam adamw adamw8bit", "sgd": "sgd", "muon": "muon dist_muon"}
        ),
        lambda c: when(c.optimizer != "adam", {OPTIMIZER: c.optimizer}),
    ),
    same("learning_rate", Key(f"{ACTOR}.optim.lr", float, 1e-6)),
    unless_zero("checkpoint_every", Key("trainer.save_freq", int, -1)),
    unless_zero("eval_every", Key("trainer.test_freq", int, -1)),
]

RULES = [
    Rule(
        lambda c: c.placement == "split" and c.off_policy == 0,
        "Its synchronous mode is colocated, so all GPUs take turns.",
        {"placement": "colocated"},
    ),
    Rule(
        lambda c: c.sync_interval > c.off_policy + 1,
        "It has no queue, and without one the samplers can't lag more than off_policy.",
        lambda c: {"sync_interval": c.off_policy + 1},
    ),
    shared.on_both_sides("nvfp4_w4a16"),
    Rule(
        lambda c: c.rollout_format == "nvfp4_w4a16" and c.bf16_last_fraction,
        "It spares layers by their numbers.",
        lambda c: {"bf16_last_fraction": 0.0, "bf16_layers": ",".join(map(str, c.layers_in_bf16))},
    ),
    shared.EXPERTS_SPAN_THE_REPLICA,
    shared.NEEDS_MEGATRON,
]


def program(config: Config) -> list[str]:
    is_fully_async = mode_for(config) == "fully_async"
    module = "experimental.fully_async_policy.fully_async_main" if is_fully_async else "trainer.main_ppo"
    return ["python", "-m", f"verl.{module}"]


def notes(config: Config) -> list[str]:
    return ["Give the critic its checkpoint, as critic.model.path."] * config.critic


TABLE = Table(
    "verl",
    "verl-project/verl",
    "1dda039b9c63",
    signature=re.compile(r"\bactor_rollout_ref\b|\bmain_(ppo|dapo)\b|\bfully_async_main\b"),
    base_recipes=r"(_generated_)?(fully_async_|one_step_off_)?(ppo|dapo)(_megatron)?_trainer",
    checkpoint=Key(f"{MODEL}.path", str),
    program=program,
    rows=ROWS,
    rules=RULES,
    to_supply="data.train_files, data.val_files and the reward",
    notes=notes,
)
