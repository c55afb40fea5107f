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
from .sampler import Sampler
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
    push = factors.push * stack.sync

    sampler, sequences = Sampler(config, layout.tp), np.arange(config.max_concurrent + 1.0)
    launches = stack.lora_launches if config.lora_rank else 1
    decode_s = sampler.decode_s(sequences, launches * stack.eager_layer_s)
    decode_s += model.layers * (launches * stack.layer_s + stack.collective_s * math.log2(layout.tp))
    decode_s += model.moe_layers * stack.moe_layer_s
    decode_s += np.ceil(sequences / sampler.attention_ranks) * stack.token_host_s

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
        decode_s=sampling * decode_s,
        decode_s_per_pair=sampling * sampler.decode_s_per_pair(),
        prefill_s_per_token=sampling * sampler.prefill_s_per_token(),
        prefill_s_per_pair=sampling * sampler.prefill_s_per_pair(),
        train_fixed_s=training * fixed_s,
        train_s_per_token=training * token_s,
        train_s_per_pair=training * pair_s,
        pack_s=push * sync.pack_s(),
        transfer_s=push * sync.transfer_s(),
        unpack_s=push * sync.unpack_s(),
        overhead_s=max(0.0, overhead_s + factors.overhead_s),
    )


def _expert_s_per_token(config: Config, layout: Layout, stack: StackConstants) -> float:
    """Trainer work that no benchmark has: real routing, and RL's own NVFP4 recipe. Each pass has them."""
    model, format_, layer_s = config.model_shape, config.trainer_precision, stack.routing_s
    if format_.activations == "nvfp4":
        share = sum(
            quantized_share(config, format_, each) for each in model.matrices if each.kind == "routed"
        )
        layer_s += share * quantizer_passes(config, format_) * stack.expert_nvfp4_s
    return model.moe_layers * layer_s * layout.trainer.passes / layout.trainer.working_gpus
