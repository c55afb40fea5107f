"""verl's V1 trainer, with Megatron and vLLM."""

from ..common.draft import Draft, checkpoint, placeholder, plan_nodes
from ..common.overrides import hydra_text

ROLLOUT = "actor_rollout_ref.rollout"
ACTOR = "actor_rollout_ref.actor"
V1 = "trainer.v1"
CORRECTION = "algorithm.rollout_correction"
TRANSFORMER = f"{ACTOR}.megatron.override_transformer_config"
QAT = f"{ACTOR}.megatron.qat"


def fill(draft: Draft) -> None:
    draft.program = ["python", "-m", "verl.trainer.main_ppo"]
    draft.override("", "model_engine", "megatron")
    for part in (_workload, _cluster, _asynchrony, _precision, _stabilizers):
        part(draft)


def _workload(draft: Draft) -> None:
    put, config = draft.override, draft.config
    put("model", "actor_rollout_ref.model.path", hydra_text(checkpoint(draft)))
    put("batch_size", "data.train_batch_size", config.batch_size)
    put("group_size", f"{ROLLOUT}.n", config.group_size)
    put("minibatches", f"{ACTOR}.ppo_mini_batch_size", config.batch_size // _minibatches(draft))
    put("horizon", "data.max_response_length", config.horizon)
    if config.prompt_tokens:
        put("prompt_tokens", "data.max_prompt_length", config.prompt_tokens)
    if config.turns > 1:
        put("turns", f"{ROLLOUT}.multi_turn.enable", True)
        put("turns", f"{ROLLOUT}.multi_turn.max_assistant_turns", config.turns)
    put("steps", "trainer.total_training_steps", config.steps)
    put("seed", "data.seed", config.seed)
    put("seed", f"{ROLLOUT}.seed", config.seed)


def _minibatches(draft: Draft) -> int:
    """verl counts a minibatch in prompts."""
    return draft.minibatches_dividing(draft.config.batch_size, "prompts")


def _mode(draft: Draft) -> str:
    if draft.config.off_policy == 0:
        return "sync"
    return "separate_async" if draft.config.placement == "split" else "colocate_async"


def _cluster(draft: Draft) -> None:
    put, config, nodes, mode = draft.override, draft.config, draft.nodes, _mode(draft)
    put("placement", f"{V1}.trainer_mode", mode)
    if mode == "sync" and config.placement == "split":
        draft.lack("placement sampler_gpus", "verl's synchronous mode is colocated, so all GPUs take turns.")
        draft.nodes = nodes = plan_nodes(config.replace(placement="colocated"))
    put("gpus", "trainer.nnodes", nodes.trainer.nodes)
    put("gpus", "trainer.n_gpus_per_node", nodes.trainer.gpus_per_node)
    if mode == "separate_async":
        put("sampler_gpus", f"{ROLLOUT}.nnodes", nodes.samplers.nodes)
        put("sampler_gpus", f"{ROLLOUT}.n_gpus_per_node", nodes.samplers.gpus_per_node)
    put("sampler_tp", f"{ROLLOUT}.tensor_model_parallel_size", draft.layout.tp)
    if config.kv_format == "fp8":
        put("kv_format", f"+{ROLLOUT}.engine_kwargs.vllm.kv_cache_dtype", "fp8")
    put("kv_memory_fraction", f"{ROLLOUT}.gpu_memory_utilization", config.kv_memory_fraction)
    put("max_concurrent", f"{ROLLOUT}.max_num_seqs", config.max_concurrent)


def _asynchrony(draft: Draft) -> None:
    put, config, mode = draft.override, draft.config, _mode(draft)
    if mode == "sync":
        draft.express("off_policy")
        if config.staleness_rule != "admit":
            draft.lack(
                "staleness_rule sync_mode", "A synchronous run starts one batch, and trains all of it."
            )
        return
    put("off_policy", f"{V1}.{mode}.num_warmup_batches", config.off_policy)
    if mode == "separate_async":
        put("minibatches", f"{V1}.separate_async.parameter_sync_step", _minibatches(draft))
    put("off_policy", f"{V1}.sampler.max_off_policy_threshold", config.off_policy + 1)
    strategy = "wait" if config.staleness_rule == "admit" else "drop"
    put("staleness_rule", f"{V1}.sampler.max_off_policy_strategy", strategy)
    draft.warn(
        config.staleness_rule == "drop",
        "verl paces its submissions under drop too, so it runs fewer rollouts at once than simulated.",
    )
    if config.staleness_rule == "queue":
        threshold = max(0.0, (config.off_policy + 1) / config.sync_interval - 1)
        draft.lack(
            "staleness_rule",
            "It is exported as drop. The nearest to a queue is the experimental fully_async_policy, with "
            f"async_training.staleness_threshold={threshold:.3g}.",
        )
    if config.sync_interval > 1:
        draft.lack(
            "sync_interval",
            "This trainer syncs weights every step. Only the experimental fully_async_policy takes "
            f"async_training.trigger_parameter_sync_step={config.sync_interval}.",
        )
    draft.express("sync_mode")
    if config.sync_mode != "in_flight_recompute":
        draft.lack(
            "sync_mode", "verl always prefills again after a weight sync, as in_flight_recompute does."
        )


def _precision(draft: Draft) -> None:
    put, config = draft.override, draft.config
    if config.rollout_format == config.train_format == "nvfp4_w4a16":
        put("rollout_format train_format", f"{QAT}.enable", True)
        put("", f"{QAT}.mode", "w4a16")
        path = placeholder(draft, "nvfp4_w4a16.json", "your quantization config")
        put("", f"{QAT}.quantization_config_path", path)
        for knob in ("quantized_layers", "bf16_shared_experts"):
            if draft.matters(knob) and getattr(config, knob) != "all_linear":
                draft.lack(
                    knob, f"List the modules to spare, by your model's names, in {QAT}.ignore_patterns."
                )
    if draft.matters("quantized_layers") and config.quantized_layers == "all_linear":
        draft.express("quantized_layers")
    if config.rollout_format == "fp8":
        put("rollout_format", f"{ROLLOUT}.quantization", "fp8")
    if config.rollout_format == "fp16":
        put("rollout_format", f"{ROLLOUT}.dtype", "float16")
    if config.train_format == "fp8":
        put("train_format", f"+{TRANSFORMER}.fp8", "hybrid")
        put("train_format", f"+{TRANSFORMER}.fp8_recipe", "blockwise")
    draft.needs_both_sides("nvfp4_w4a16")


def _stabilizers(draft: Draft) -> None:
    put, config = draft.override, draft.config
    if draft.matters("routing_replay"):
        put("routing_replay", f"{ACTOR}.megatron.router_replay.mode", "R3")
        put("routing_replay", f"{ROLLOUT}.enable_rollout_routing_replay", "True")
    correction = config.importance_correction
    draft.express("importance_correction")
    if correction == "decoupled":
        put("", f"{CORRECTION}.bypass_mode", False)
    if correction != "none":
        put("", f"{CORRECTION}.rollout_is", "token")
    if threshold := {"truncated": "2.0", "masked": "0.5_5.0"}.get(correction):
        put("", f"{CORRECTION}.rollout_is_threshold", threshold)
    put("optimizer", f"{ACTOR}.optim.optimizer", config.optimizer)
    put("learning_rate", f"{ACTOR}.optim.lr", config.learning_rate)
