"""Miles, with Megatron and SGLang. Its flags are slime's."""

from ...catalogue.formats import FORMATS
from ..common.draft import Draft, checkpoint, placeholder

CONVERTERS = {"fp8": "fp8", "mxfp8": "mxfp8", "nvfp4": "nvfp4", "int4_w4a16": "int4_direct"}
TRAINER_FLAGS = {
    "fp8": (("--fp8-format", "e4m3"), ("--fp8-recipe", "blockwise")),
    "mxfp8": (("--fp8-format", "e4m3"), ("--fp8-recipe", "mxfp8")),
    "nvfp4": (("--fp4-format", "e2m1"), ("--fp4-recipe", "nvfp4")),
}
BACKWARD_OVERRIDES = {"bf16": "high_precision", "dequantized": "dequantized"}
INT4_GROUP = 32
ICEPOP = "miles.backends.training_utils.loss_hub.corrections.icepop_function"


def fill(draft: Draft) -> None:
    config = draft.config
    is_async = config.off_policy > 0 and config.placement == "split"
    draft.program = ["python", "train_async.py" if is_async else "train.py"]
    _workload(draft)
    _cluster(draft)
    if is_async:
        _asynchrony(draft)
    else:
        _synchrony(draft)
    for part in (_formats, _nvfp4, _spared_layers, _stabilizers):
        part(draft)


def _workload(draft: Draft) -> None:
    config, add = draft.config, draft.add
    add("model", "--hf-checkpoint", _sampler_checkpoint(draft))
    add("batch_size", "--rollout-batch-size", config.batch_size)
    add("group_size", "--n-samples-per-prompt", config.group_size)
    add("minibatches", "--num-steps-per-rollout", config.minibatches)
    add("horizon", "--rollout-max-response-len", config.horizon)
    if config.prompt_tokens:
        add("prompt_tokens", "--rollout-max-prompt-len", config.prompt_tokens)
    add("steps", "--num-rollout", config.steps)
    add("seed", "--seed", config.seed)
    add("seed", "--rollout-seed", config.seed)


def _sampler_checkpoint(draft: Draft) -> str:
    """The samplers take their format from the checkpoint."""
    name = draft.config.rollout_format
    if name not in CONVERTERS:
        return checkpoint(draft)
    draft.express("rollout_format")
    needed = f"a checkpoint in {FORMATS[name].label}, from tools/convert_hf_to_{CONVERTERS[name]}.py"
    if draft.matters("bf16_last_fraction") or draft.matters("bf16_shared_experts"):
        needed += ", with the same layers kept in BF16"
    draft.warn(draft.model_path, f"--hf-checkpoint must be {needed}.")
    return draft.model_path or placeholder(draft, f"{draft.config.model}-{name}", needed)


def _cluster(draft: Draft) -> None:
    config, add = draft.config, draft.add
    add("gpus placement", "--actor-num-nodes", draft.nodes.trainer.nodes)
    add("gpus", "--actor-num-gpus-per-node", draft.nodes.trainer.gpus_per_node)
    if config.placement == "colocated":
        add("placement", "--colocate")
    else:
        add("sampler_gpus", "--rollout-num-gpus", config.sampler_gpus)
    add("sampler_tp", "--rollout-num-gpus-per-engine", draft.layout.tp)
    if config.kv_format == "fp8":
        add("kv_format", "--sglang-kv-cache-dtype", "fp8_e4m3")
    add("kv_memory_fraction", "--sglang-mem-fraction-static", config.kv_memory_fraction)
    add("max_concurrent", "--sglang-max-running-requests", config.max_concurrent)


def _synchrony(draft: Draft) -> None:
    config = draft.config
    draft.express("off_policy")
    if config.off_policy:
        draft.lack("off_policy", "Colocated runs are synchronous in Miles.")
        draft.warnings.append(
            "Miles refuses --colocate with train_async.py, so this exports a synchronous run. "
            "Set placement=split or off_policy=0."
        )


def _asynchrony(draft: Draft) -> None:
    config, add = draft.config, draft.add
    lag, interval = config.off_policy, config.sync_interval
    draft.express("off_policy staleness_rule sync_mode")
    if interval > 1:
        add("sync_interval", "--update-weights-interval", interval)
    if (lag, config.staleness_rule, config.sync_mode) == (1, "admit", "drain"):
        if interval > 1:
            draft.lack("off_policy", f"Under train_async.py the lag runs from 1 to {interval}.")
        return

    add("", "--fully-async")
    running = draft.layout.replicas * config.max_concurrent
    if config.staleness_rule == "admit":
        running = min(running, lag * config.batch_size * config.group_size)
        draft.lack(
            "staleness_rule",
            "Miles admits only at off_policy=1 with sync_mode=drain. Here it starts freely, as drop does.",
        )
    add("", "--async-max-concurrent-samples", running)
    if config.staleness_rule == "queue":
        add("", "--async-data-buffer-capacity-factor", lag)
        draft.warnings.append(
            "When Miles' buffer is full it blocks the samplers, where queue discards the oldest."
        )
    elif interval == 1:
        add("", "--max-weight-staleness", lag - 1)  # Batches are collected a step early.
    else:
        draft.lack(
            "off_policy", "--max-weight-staleness counts weight syncs, so it matches only at sync_interval=1."
        )
    if mode := {"in_flight": "in_place", "in_flight_recompute": "retract"}.get(config.sync_mode):
        add("", "--pause-generation-mode", mode)
    else:
        draft.lack("sync_mode", "--fully-async never drains. By default it acts as in_flight_recompute.")


def _formats(draft: Draft) -> None:
    config = draft.config
    sampler, trainer = config.rollout_format, config.train_format
    for flag in TRAINER_FLAGS.get(trainer, ()):
        draft.add("train_format backward", *flag)
    if trainer in TRAINER_FLAGS and config.backward in BACKWARD_OVERRIDES:
        draft.set_variables("backward", NVTE_BACKWARD_OVERRIDE=BACKWARD_OVERRIDES[config.backward])
    if trainer == "int4_w4a16":
        draft.set_variables(
            "train_format", OPEN_TRAINING_INT4_FAKE_QAT_FLAG=1, OPEN_TRAINING_INT4_GROUP_SIZE=INT4_GROUP
        )
    draft.warn(
        sampler != trainer and not (trainer == "bf16" and sampler in ("fp8", "mxfp8")),
        f"Miles doesn't support {FORMATS[sampler].label} samplers under a trainer in {FORMATS[trainer].label}. "
        "Give both sides one format, or put FP8 or MXFP8 samplers under a BF16 trainer.",
    )


def _nvfp4(draft: Draft) -> None:
    config, variables = draft.config, draft.set_variables
    per_token = config.activation_scale == "per_token"
    if config.train_format == "nvfp4":
        features = ("2D_QUANTIZATION", "RHT", "STOCHASTIC_ROUNDING")
        variables("activation_scale", **{f"NVTE_NVFP4_DISABLE_{feature}": 1 for feature in features})
        if per_token:
            variables("", NVTE_NVFP4_ROW_SCALED_ACTIVATION=1)
        if config.four_over_six:
            variables("four_over_six", NVTE_NVFP4_4OVER6="all")
    if config.rollout_format == "nvfp4":
        draft.express("activation_scale")
        if per_token:
            variables("", SGLANG_FLASHINFER_NVFP4_PER_TOKEN_ACTIVATION=1)
        if config.four_over_six:
            variables("four_over_six", FLASHINFER_NVFP4_4OVER6=1)


def _spared_layers(draft: Draft) -> None:
    config, add = draft.config, draft.add
    if config.rollout_format not in CONVERTERS and config.train_format not in TRAINER_FLAGS:
        return
    if draft.matters("bf16_last_fraction"):
        add("bf16_last_fraction", "--first-last-layers-bf16")
        add("", "--num-layers-at-start-in-bf16", 0)
        add("", "--num-layers-at-end-in-bf16", draft.bf16_last_layers)
    spared = ["attention"] if config.quantized_layers == "experts" else []
    if draft.matters("bf16_shared_experts"):
        spared.append("the shared experts")
        add("bf16_shared_experts", "--extra-high-precision-layers-hf", ".shared_experts.")
        megatron_names = (".shared_experts.linear_fc1", ".shared_experts.linear_fc2")
        add("", "--extra-high-precision-layers-megatron", *megatron_names)
    if config.train_format not in TRAINER_FLAGS:
        draft.lack("quantized_layers", "The checkpoint's conversion decides which layers are quantized.")
        return
    draft.express("quantized_layers")
    if spared:
        needed = f"a Transformer Engine precision file that keeps {' and '.join(spared)} in BF16"
        add("", "--te-precision-config-file", placeholder(draft, "precision.yaml", needed))


def _stabilizers(draft: Draft) -> None:
    config, add = draft.config, draft.add
    if draft.matters("routing_replay"):
        add("routing_replay", "--use-rollout-routing-replay")
    correction = config.importance_correction
    draft.express("importance_correction")
    if correction != "none":
        add("", "--use-tis")
    if correction == "truncated":
        add("", "--tis-clip", 2)
    if correction == "masked":
        add("", "--tis-clip-low", 0.5)
        add("", "--tis-clip", 5)
        add("", "--custom-tis-function-path", ICEPOP)
    if correction == "decoupled":
        draft.lack("importance_correction", "It is exported as the nearest, truncated importance sampling.")
    if config.optimizer == "muon":
        draft.lack("optimizer", "Miles documents only adam and sgd.")
    else:
        add("optimizer", "--optimizer", config.optimizer)
    add("learning_rate", "--lr", config.learning_rate)
