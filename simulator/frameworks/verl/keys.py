"""verl's keys, with the defaults of its ppo_trainer.yaml."""

import json
import math
import re

from ...config import Config
from ..common import parallelism, shared
from ..common.reading import Key, Reading, Unknown
from ..common.shared import by_backend, is_megatron, is_split, on_nodes
from ..common.table import (
    File,
    Row,
    Rule,
    Table,
    Values,
    alike,
    choice,
    degree,
    opposite,
    pick,
    same,
    unless_zero,
    when,
)
from ..shell import slurm

MODEL, ACTOR, ROLLOUT = (f"actor_rollout_ref.{part}" for part in ("model", "actor", "rollout"))
MEGATRON, FSDP = f"{ACTOR}.megatron", f"{ACTOR}.fsdp_config"
SECTIONS = {"megatron": MEGATRON, "fsdp": FSDP}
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
TRANSPORTS = {"broadcast": "nccl naive", "p2p": "nixl mooncake kimi_ckpt_engine", "delta": "delta_sharded"}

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
    return pick(keys, MODE, alike("sync", *WARMUP)) or "sync"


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
    # By default a split trainer's GPUs hold replicas too, which must then divide them.
    is_uneven = mode == "separate_async" and shared.trainer_gpus(config) % (config.sampler_tp or 1)
    return {
        MODE: mode,
        WARMUP[mode]: lag,
        MAX_SPAN: lag + 1,
        STRATEGY: strategy,
        **when(is_uneven, {HYBRID_ENGINE: False}),
    }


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
SAMPLER_HORIZON = Key(f"{ROLLOUT}.response_length", int)  # It follows the next, unless it is set.
HORIZON = Key("data.max_response_length", int, 512, others=(SAMPLER_HORIZON.name,))
DRAWN = Key("data.gen_batch_size", int)
MULTI_TURN = Key(f"{ROLLOUT}.multi_turn.enable", bool, False)
TURNS = Key(f"{ROLLOUT}.multi_turn.max_assistant_turns", int, others=(f"{ROLLOUT}.multi_turn.max_turns",))
FILTER_GROUPS = Key("algorithm.filter_groups.enable", bool, False, "++")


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
SAMPLER_DP = degree(ROLLOUT, "data")
SAMPLER_PP = degree(ROLLOUT, "pipeline_model")
MAX_SEQUENCES = Key(f"{ROLLOUT}.max_num_seqs", int, 256)
KV_FORMATS = {
    name: shared.kv_format(Key(f"{ROLLOUT}.engine_kwargs.{name}.kv_cache_dtype", str, "auto", "+"), fp8)
    for name, fp8 in (("vllm", "fp8"), ("sglang", "fp8_e4m3"))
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


# The trainer.

MODEL_ENGINE = Key("model_engine", str, "dp")
ACTOR_STRATEGY = Key(f"{ACTOR}.strategy", str)
DYNAMIC_BATCHES = Key(f"{ACTOR}.use_dynamic_bsz", bool, False)  # Without it, each pass needs its size.
MICRO_BATCH, CRITIC_MICRO_BATCH = (Key(f"{at}.ppo_micro_batch_size_per_gpu", int) for at in (ACTOR, "critic"))
SCORING_MICRO_BATCHES = [
    Key(f"{at}.log_prob_micro_batch_size_per_gpu", int) for at in (ROLLOUT, "actor_rollout_ref.ref")
]
PACKED_TOKENS = Key(f"{ACTOR}.ppo_max_token_len_per_gpu", int)  # The scoring passes follow it.
CRITIC_PACKED_TOKENS = (
    Key("critic.ppo_max_token_len_per_gpu", int),
    Key("critic.ppo_infer_max_token_len_per_gpu", int, prefix="++"),
)
END_STAGES = [
    Key(f"{TRANSFORMER}.num_layers_in_{end}_pipeline_stage", int, prefix="++") for end in ("first", "last")
]
ULYSSES = degree(ACTOR, "ulysses_sequence")
ENGINE_ULYSSES = degree(FSDP, "ulysses_sequence")
CONTEXT = by_backend("trainer_cp", degree(MEGATRON, "context"), ULYSSES)
RECOMPUTE = shared.recompute(
    Key(f"{TRANSFORMER}.recompute_granularity", str, "none", "++"),
    Key(f"{TRANSFORMER}.recompute_method", str, prefix="++"),
    Key(f"{TRANSFORMER}.recompute_num_layers", int, prefix="++"),
    Key(f"{MODEL}.enable_gradient_checkpointing", bool, True),
)
OFFLOADS = {
    backend: [Key(f"{section}.{part}_offload", bool, False) for part in ("param", "optimizer")]
    for backend, section in SECTIONS.items()
}
LORA_RANKS = {"fsdp": Key(f"{MODEL}.lora_rank", int, 0), "megatron": Key(f"{MODEL}.lora.rank", int, 0)}


def read_backend(keys: Reading) -> str:
    # Hydra refuses Megatron's keys under another backend, so they too tell it.
    is_implied = keys.starts_from("megatron") or any(
        key.startswith(MEGATRON) for key in keys.settings.entries
    )
    is_chosen = keys[ACTOR_STRATEGY] == "megatron" if keys[ACTOR_STRATEGY] else is_implied
    return "megatron" if is_chosen or keys[MODEL_ENGINE] == "megatron" else "fsdp"


def write_packed(config: Config) -> Values:
    """A longer sequence than these limits stops the run. The critic has no context parallelism."""
    critic = dict.fromkeys(CRITIC_PACKED_TOKENS, shared.packed_tokens(config, 1))
    return {PACKED_TOKENS: shared.packed_tokens(config, config.trainer_cp), **when(config.critic, critic)}


def write_fixed(config: Config) -> Values:
    sized = [MICRO_BATCH, *SCORING_MICRO_BATCHES, *[CRITIC_MICRO_BATCH] * config.critic]
    return dict.fromkeys(sized, shared.fixed_micro_batch(config))


# Precision.

QUANTIZATION = Key(f"{ROLLOUT}.quantization", str)
SAMPLER_DTYPE = Key(f"{ROLLOUT}.dtype", str, "bfloat16")
TRAINER_DTYPES = {backend: Key(f"{section}.dtype", str, "bfloat16") for backend, section in SECTIONS.items()}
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
        attention = ["*self_attn*", "*self_attention*"]
        spared = shared.spared_names(config, attention, ["*shared_experts*"], "*layers.{}.*")
        return {
            QAT[0]: True,
            QAT_MODE[0]: "w4a16",
            QAT_IGNORED[0]: ["lm_head", "*mlp.gate", *spared],
            QAT_FILE[0]: File("nvfp4_w4a16.json", json.dumps(MODELOPT) + "\n"),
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
BYPASS = Key(f"{CORRECTION}.bypass_mode", bool, others=(f"{CORRECTION}.bypass_old_logprob_for_rollout",))
WEIGHTING = Key(f"{CORRECTION}.rollout_is", str, others=("algorithm.rollout_is",))
THRESHOLD = Key(f"{CORRECTION}.rollout_is_threshold", str, "2.0", others=("algorithm.rollout_is_threshold",))
REJECTION = Key(f"{CORRECTION}.rollout_rs", str)
OLD_MODE = Key("algorithm.rollout_is_mode", str, "truncate")
OLD_LEVEL = Key("algorithm.rollout_is_level", str, "token")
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
        "rollout_format", [QUANTIZATION, SAMPLER_DTYPE], read_rollout_format, write_formats, shared.NO_FORMAT
    ),
    Row("train_format", [FP8, FP8_RECIPE], read_train_format, limit=shared.NO_FORMAT),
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
    same("horizon", HORIZON)._replace(read=lambda keys: keys[SAMPLER_HORIZON] or keys[HORIZON]),
    shared.prompts(Key("data.max_prompt_length", int, 512)),
    Row("turns", [TURNS], read_turns, lambda c: when(c.turns > 1, {MULTI_TURN: True, TURNS: c.turns})),
    shared.dynamic_sampling(FILTER_GROUPS, lambda _: {FILTER_GROUPS: True}, lambda keys: keys[DRAWN]),
    Row("steps", [STEPS], read_steps, write_steps),
    shared.seed(Key("data.seed", int), Key(f"{ROLLOUT}.seed", int)),
    Row(
        "placement",
        [MODE, HYBRID_ENGINE],
        lambda keys: "colocated" if mode_of(keys) in ("sync", "colocate_async") else "split",
        write_schedule,
        how="Set placement and off_policy.",
    ),
    shared.gpus_beside_samplers(NODES, NODE_GPUS),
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
    ),
    Row(
        "sync_transport",
        [],
        lambda keys: pick(keys, TRANSPORT, TRANSPORTS) if is_split(keys) else None,
        lambda c: when(c.placement == "split", {TRANSPORT: "nixl" if c.sync_transport == "p2p" else "nccl"}),
        "Deltas are not exported.",
    ),
    choice("engine", ENGINE, shared.ENGINES),
    Row(
        "sampler_tp",
        [SAMPLER_TP],
        lambda keys: keys[SAMPLER_TP] * keys[SAMPLER_DP] * keys[SAMPLER_PP],
        write_replica,
    ),
    Row(
        "dp_attention",
        [],
        lambda keys: keys[SAMPLER_DP] > 1,
        limit="A replica of one GPU has nothing to split.",
    ),
    same("sampler_ep", degree(ROLLOUT, "expert")),
    Row(
        "kv_format",
        [],
        lambda keys: KV_FORMATS.get(keys.knob("engine"), KV_FORMATS["vllm"]).read(keys),
        lambda c: KV_FORMATS[c.engine].write(c) if c.engine in KV_FORMATS else {},
    ),
    same("kv_memory_fraction", Key(f"{ROLLOUT}.gpu_memory_utilization", float, 0.5)),
    Row("max_concurrent", [MAX_SEQUENCES], read_concurrency, write_concurrency),
    same("prefix_caching", Key(f"{ROLLOUT}.enable_prefix_caching", bool, True)),
    opposite("cuda_graphs", Key(f"{ROLLOUT}.enforce_eager", bool, False)),
    Row(
        "trainer_backend",
        [ACTOR_STRATEGY, MODEL_ENGINE],
        read_backend,
        lambda c: when(c.trainer_backend == "megatron", {MODEL_ENGINE: "megatron"}),
    ),
    shared.dynamic_batch(DYNAMIC_BATCHES, MICRO_BATCH, write_packed, write_fixed),
    by_backend("trainer_tp", degree(MEGATRON, "tensor_model")),
    parallelism.pipeline(degree(MEGATRON, "pipeline_model"), *END_STAGES),
    CONTEXT._replace(
        read=lambda keys: max(CONTEXT.read(keys), 1 if is_megatron(keys) else keys[ENGINE_ULYSSES])
    ),
    shared.expert_parallel(
        degree(MEGATRON, "expert_model"), Key(f"{MEGATRON}.expert_tensor_parallel_size", int)
    ),
    RECOMPUTE,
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
    *shared.kl_rows(
        Key(f"{ACTOR}.use_kl_loss", bool, False),
        Key(f"{ACTOR}.kl_loss_coef", float, 0.001),
        Key("algorithm.use_kl_in_reward", bool, False),
        Key("algorithm.kl_ctrl.kl_coef", float, 0.001),
    ),
    shared.old_policy_pass(BYPASS, read_old_policy_pass),
    Row("importance_correction", [WEIGHTING, THRESHOLD], read_correction, write_correction),
    Row("ratio_level", [], read_ratio_level, limit="There are no importance weights to act on."),
    choice("loss", Key(f"{ACTOR}.policy_loss.loss_mode", str, "vanilla"), LOSSES),
    shared.routing_replay({REPLAY: "R3", SAMPLER_REPLAY: True}),
    Row(
        "optimizer",
        [],
        lambda keys: pick(keys, OPTIMIZER, shared.OPTIMIZERS),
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
    *parallelism.MEGATRON_RULES,
    parallelism.ULYSSES_SPLITS_HEADS,
    Rule(
        lambda c: c.engine == "vllm" and c.lora_rank > 512, "vLLM's adapters end at 512.", {"lora_rank": 512}
    ),
]


def program(config: Config) -> list[str]:
    is_fully_async = mode_for(config) == "fully_async"
    module = "experimental.fully_async_policy.fully_async_main" if is_fully_async else "trainer.main_ppo"
    return ["python", "-m", f"verl.{module}"]


def notes(config: Config) -> list[str]:
    return ["Give the critic its checkpoint, as critic.model.path, and its layout."] * config.critic


TABLE = Table(
    "verl",
    "verl-project/verl",
    "1dda039b9c63",
    signature=re.compile(
        r"\bactor_rollout_ref\b|\.(main_ppo|main_dapo|fully_async_main)\b|\bmain_(ppo|dapo)\.py|\badv_estimator="
    ),
    base_recipes=r"(_generated_)?(fully_async_|one_step_off_)?(ppo|dapo)(_megatron)?_trainer",
    checkpoint=Key(f"{MODEL}.path", str),
    program=program,
    rows=ROWS,
    rules=RULES,
    to_supply="data.train_files, data.val_files and the reward",
    notes=notes,
    unmodelled=[
        Key(f"{ACTOR}.ppo_epochs", int, 1),
        Key("reward.reward_model.enable", bool, others=("reward_model.enable",)),
        Key(f"{MODEL}.mtp.enable", bool),
        Key(f"{ROLLOUT}.disaggregation.enabled", bool),
        Key("distillation.enabled", bool),
        Key("trainer.val_only", bool),
    ],
)
