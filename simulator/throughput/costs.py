"""The costs of the three parts, with what an RL stack adds, as the engine takes them."""

import math
from functools import lru_cache

import numpy as np

from ..config import Config
from ..config.coverage import quantized_share
from ..profile.factors import NO_FACTORS, Factors
from .engine.inputs import Costs
from .layout import Layout
from .roofline import quantizer_passes
from .sampler import Sampler, Vector
from .stack import StackConstants, stack_constants
from .sync import Sync
from .trainer.choice import TrainerLayout
from .trainer.costs import cost_format

_step_costs = lru_cache(maxsize=256)(TrainerLayout.step_costs)  # Most knobs leave the trainer as it is.


def estimate_costs(
    config: Config, layout: Layout, factors: Factors = NO_FACTORS, stack: StackConstants | None = None
) -> Costs:
    stack, model = stack or stack_constants(config.framework), config.model_shape
    sampling, training = factors.sampling * stack.sampling, factors.training * stack.training

    sampler = Sampler(config, layout.tp)
    fixed_s, token_s, pair_s = _step_costs(layout.trainer, cost_format(config))
    job = layout.trainer.job
    phases = job.scoring_passes + job.has_critic + job.models * job.updates
    fixed_s += phases * model.parameters / job.gpus * stack.phase_s_per_parameter
    token_s += _expert_s_per_token(config, layout, stack)

    sync = Sync(config, layout.tp, layout.trainer.sharding.trainer_backend)
    overhead_s = config.batch_size * config.group_size * config.oversampling * stack.rollout_s
    if config.placement == "colocated":
        overhead_s += stack.switch_s + model.parameters * stack.switch_s_per_parameter

    return Costs(
        decode_s=sampling * _decode_s(sampler, stack),
        decode_s_per_pair=sampling * sampler.decode_s_per_pair(),
        prefill_s_per_token=sampling * sampler.prefill_s_per_token(),
        prefill_s_per_pair=sampling * sampler.prefill_s_per_pair(),
        train_fixed_s=training * fixed_s,
        train_s_per_token=training * token_s,
        train_s_per_pair=training * pair_s,
        pack_s=factors.push * sync.pack_s(),  # Timed within a run already, like unpacking.
        transfer_s=factors.push * stack.sync * sync.transfer_s(),
        unpack_s=factors.push * sync.unpack_s(),
        overhead_s=max(0.0, overhead_s + factors.overhead_s),
    )


def _decode_s(sampler: Sampler, stack: StackConstants) -> Vector:
    config, sequences = sampler.config, np.arange(sampler.config.max_concurrent + 1.0)
    launches = stack.lora_launches if config.lora_rank else 1
    gpu_s = sampler.decode_s(sequences, launches, stack.eager_layer_s, stack.expert_excess)
    gpu_s += sampler.layers * (stack.layer_s + stack.collective_s * math.log2(sampler.tp))
    host_s = np.ceil(sequences / sampler.attention_ranks) * stack.token_host_s
    # SGLang and TensorRT-LLM handle one iteration's output while the next one runs.
    return np.asarray(gpu_s + host_s if config.engine == "vllm" else np.hypot(gpu_s, host_s))


def _expert_s_per_token(config: Config, layout: Layout, stack: StackConstants) -> float:
    """Trainer work that no benchmark has: real routing, and RL's own NVFP4 recipe. Each pass has them."""
    model, format_, layer_s = config.model_shape, config.trainer_precision, stack.routing_s
    if format_.activations == "nvfp4":
        share = sum(
            quantized_share(config, format_, each) for each in model.matrices if each.kind == "routed"
        )
        layer_s += share * quantizer_passes(config, format_) * stack.expert_nvfp4_s
    return model.moe_layers * layer_s * layout.trainer.passes / layout.trainer.working_gpus
