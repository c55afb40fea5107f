"""The costs of the three parts, joined as the engine takes them."""

import numpy as np

from ..config import Config
from ..profile.factors import NO_FACTORS, Factors
from .constants import TIME, TimeConstants
from .engine.inputs import Costs
from .layout import Layout
from .sampler import Sampler
from .sync import Sync
from .trainer.costs import cost_format


def estimate_costs(
    config: Config, layout: Layout, factors: Factors = NO_FACTORS, constants: TimeConstants = TIME
) -> Costs:
    sampler, sync = (
        Sampler(config, layout.tp),
        Sync(config, layout.tp, layout.trainer.sharding.trainer_backend),
    )
    fixed_s, token_s, pair_s = layout.trainer.step_costs(cost_format(config))
    switch_s = constants.switch_s + config.model_shape.parameters * constants.switch_s_per_parameter
    return Costs(
        decode_s=factors.sampling
        * sampler.decode_s(np.arange(config.max_concurrent + 1.0), constants.eager_layer_s),
        decode_s_per_pair=factors.sampling * sampler.decode_s_per_pair(),
        prefill_s_per_token=factors.sampling * sampler.prefill_s_per_token(),
        prefill_s_per_pair=factors.sampling * sampler.prefill_s_per_pair(),
        train_fixed_s=factors.training * fixed_s,
        train_s_per_token=factors.training * token_s,
        train_s_per_pair=factors.training * pair_s,
        pack_s=factors.push * sync.pack_s(),
        transfer_s=factors.push * sync.transfer_s(),
        unpack_s=factors.push * sync.unpack_s(),
        overhead_s=max(0.0, switch_s * (config.placement == "colocated") + factors.overhead_s),
    )
