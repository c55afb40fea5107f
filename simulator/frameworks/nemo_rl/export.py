"""NeMo RL's GRPO, with Megatron and vLLM."""

from ..common.draft import Draft, checkpoint
from ..common.overrides import hydra_text

GENERATION = "policy.generation"
VLLM = f"{GENERATION}.vllm_cfg"
MEGATRON = "policy.megatron_cfg"
ASYNC = "grpo.async_grpo"
FP8_RECIPES = {"fp8": "blockwise", "mxfp8": "mxfp8"}
QUANT_CONFIGS = {"nvfp4": "nvfp4_experts.yaml", "nvfp4_w4a16": "nvfp4_a16_mlp_only.yaml"}
ATTENTION_KEYWORDS = ["q_proj", "k_proj", "v_proj", "o_proj"]


def fill(draft: Draft) -> None:
    draft.program = ["python", "examples/run_grpo.py"]
    draft.override("", f"{MEGATRON}.enabled", True)
    draft.override("", "policy.dtensor_cfg.enabled", False)
    for part in (_workload, _cluster, _asynchrony, _precision, _spared_layers, _stabilizers):
        part(draft)
    _warn_of_refusals(draft)


def _workload(draft: Draft) -> None:
    put, config = draft.override, draft.config
    rollouts = config.batch_size * config.group_size
    put("model", "policy.model_name", hydra_text(checkpoint(draft)))
    put("batch_size", "grpo.num_prompts_per_step", config.batch_size)
    put("group_size", "grpo.num_generations_per_prompt", config.group_size)
    minibatches = draft.minibatches_dividing(rollouts, "completions")
    put("minibatches", "policy.train_global_batch_size", rollouts // minibatches)
    put("horizon", f"{GENERATION}.max_new_tokens", config.horizon)
    put("horizon", "policy.max_total_sequence_length", config.horizon + config.prompt_tokens)
    if config.prompt_tokens:
        put("prompt_tokens", "data.max_input_seq_length", config.prompt_tokens)
    put("turns", "grpo.max_rollout_turns", config.turns)
    put("steps", "grpo.max_num_steps", config.steps)
    put("seed", "grpo.seed", config.seed)


def _cluster(draft: Draft) -> None:
    put, config, nodes = draft.override, draft.config, draft.nodes
    put("gpus", "cluster.num_nodes", nodes.whole.nodes)
    put("gpus", "cluster.gpus_per_node", nodes.whole.gpus_per_node)
    put("placement", f"{GENERATION}.colocated.enabled", config.placement == "colocated")
    if config.placement == "split":
        put("sampler_gpus", f"{GENERATION}.colocated.resources.num_nodes", nodes.samplers.nodes)
        put("sampler_gpus", f"{GENERATION}.colocated.resources.gpus_per_node", nodes.samplers.gpus_per_node)
    put("sampler_tp", f"{VLLM}.tensor_parallel_size", draft.layout.tp)
    if config.kv_format == "fp8":
        put("kv_format", f"{VLLM}.kv_cache_dtype", "fp8")
    put("kv_memory_fraction", f"{VLLM}.gpu_memory_utilization", config.kv_memory_fraction)
    put("max_concurrent", f"++{GENERATION}.vllm_kwargs.max_num_seqs", config.max_concurrent)


def _asynchrony(draft: Draft) -> None:
    put, config = draft.override, draft.config
    put("off_policy", f"{ASYNC}.enabled", config.off_policy > 0)
    if config.off_policy:
        put("off_policy", f"{ASYNC}.max_trajectory_age_steps", config.off_policy)
        put("off_policy", f"{VLLM}.async_engine", True)
        put("sync_mode", f"{ASYNC}.in_flight_weight_updates", config.sync_mode != "drain")
        recomputes = config.sync_mode == "in_flight_recompute"
        put("sync_mode", f"{ASYNC}.recompute_kv_cache_after_weight_updates", recomputes)
    draft.warn(
        config.off_policy > 1,
        "NeMo RL reserves each batch for one step and waits for its stragglers, even when later groups are "
        "done. halfbyte trains on those, so expect less throughput than simulated.",
    )
    if config.staleness_rule == "drop":
        draft.lack(
            "staleness_rule",
            "run_grpo.py always admits. Only the single controller drops, with async_rl.sampler.name=windowed.",
        )
    if config.staleness_rule == "queue":
        draft.lack("staleness_rule", "NeMo RL has no such queue, so it is exported as admit.")
    if config.sync_interval > 1:
        draft.lack("sync_interval", "NeMo RL syncs weights every step.")


def _precision(draft: Draft) -> None:
    sampler, trainer = draft.config.rollout_format, draft.config.train_format
    if sampler in FP8_RECIPES:
        draft.override("rollout_format", f"{VLLM}.precision", "fp8")
    if sampler == "mxfp8":
        draft.override("rollout_format", f"++{VLLM}.is_mx", True)
    if trainer in FP8_RECIPES:
        draft.override("train_format", f"{MEGATRON}.fp8_cfg.enabled", True)
        draft.override("train_format", f"{MEGATRON}.fp8_cfg.fp8", "e4m3")
        draft.override("train_format", f"{MEGATRON}.fp8_cfg.fp8_recipe", FP8_RECIPES[trainer])
    if sampler == trainer and sampler in QUANT_CONFIGS:
        path = f"examples/modelopt/quant_configs/{QUANT_CONFIGS[sampler]}"
        draft.override("train_format", "policy.quant_cfg", path)
        draft.override("rollout_format", f"{GENERATION}.quant_cfg", path)
        draft.override("rollout_format", f"{GENERATION}.real_quant", True)
        draft.express("quantized_layers")
        if draft.config.quantized_layers == "all_linear":
            draft.lack("quantized_layers", f"{QUANT_CONFIGS[sampler]} leaves attention in BF16.")
        if sampler == "nvfp4":
            draft.lack("activation_scale", "NeMo RL calibrates its activation scales beforehand.")
    draft.needs_both_sides(*QUANT_CONFIGS)


def _spared_layers(draft: Draft) -> None:
    """These keys reach an 8-bit sampler, and no trainer."""
    put, config = draft.override, draft.config
    if config.quantized_layers == "all_linear" and {config.rollout_format, config.train_format} & {
        *FP8_RECIPES
    }:
        draft.express("quantized_layers")
    if config.rollout_format not in FP8_RECIPES:
        return
    spared = {}
    if config.quantized_layers == "experts":
        spared["quantized_layers"] = ATTENTION_KEYWORDS
        draft.warn(
            config.model_shape.latent,
            "Latent attention names its projections differently: add them to quantization_ignored_layer_kws.",
        )
    if draft.matters("bf16_shared_experts"):
        spared["bf16_shared_experts"] = ["shared_experts"]
    if spared:
        keywords = ",".join(keyword for group in spared.values() for keyword in group)
        put(" ".join(spared), f"++{VLLM}.quantization_ignored_layer_kws", f"[{keywords}]")
    if draft.matters("bf16_last_fraction"):
        spared["bf16_last_fraction"] = []
        put("bf16_last_fraction", f"{VLLM}.num_last_layers_in_bf16", draft.bf16_last_layers)
    if config.train_format in FP8_RECIPES:
        draft.lack(" ".join(spared), "It is exported for the samplers, but no key is known for the trainer.")


def _stabilizers(draft: Draft) -> None:
    put, config = draft.override, draft.config
    if draft.matters("routing_replay"):
        put("routing_replay", "policy.router_replay.enabled", True)
    correction = config.importance_correction
    put("importance_correction", "loss_fn.use_importance_sampling_correction", correction != "none")
    if correction in ("truncated", "masked"):
        put(
            "", "loss_fn.truncated_importance_sampling_type", "tis" if correction == "truncated" else "icepop"
        )
        put("", "loss_fn.truncated_importance_sampling_ratio", 2 if correction == "truncated" else 5)
    if correction == "masked":
        put("", "loss_fn.truncated_importance_sampling_ratio_min", 0.5)
    optimizer = "dist_muon" if config.optimizer == "muon" else config.optimizer
    put("optimizer", f"{MEGATRON}.optimizer.optimizer", optimizer)
    put("learning_rate", f"{MEGATRON}.optimizer.lr", config.learning_rate)


def _warn_of_refusals(draft: Draft) -> None:
    config = draft.config
    draft.warn(
        config.off_policy and config.placement == "colocated",
        "NeMo RL refuses asynchronous rollouts on colocated GPUs. Set placement=split or off_policy=0.",
    )
    draft.warn(
        config.off_policy and config.importance_correction == "none",
        "NeMo RL refuses to start an asynchronous run without importance sampling. "
        "Set importance_correction=decoupled or off_policy=0.",
    )
    draft.warn(
        config.kv_format == "fp8" and config.off_policy,
        "NeMo RL refuses an FP8 KV cache with asynchronous rollouts. Set kv_format=bf16 or off_policy=0.",
    )
    draft.warn(
        config.kv_format == "fp8" and config.rollout_format != "fp8",
        "NeMo RL refuses an FP8 KV cache without FP8 weights. Set kv_format=bf16 or rollout_format=fp8.",
    )
    draft.warn(
        config.optimizer == "muon",
        "NeMo RL's Muon needs the distributed and the precision-aware optimizer turned off in your recipe.",
    )
