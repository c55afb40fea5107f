"""The corrections to a sampler's 4-bit activations, as far as time and mismatch depend on them."""

from .config import Config

# The second matmul's arithmetic, over the first's: half of the channels, 2:4 sparsity, a quarter of the blocks.
RESIDUAL_SHARES = {"none": 0.0, "quads": 0.5, "resq": 0.5, "outlier_fallback": 0.25}


def active_correction(config: Config) -> str:
    return config.rollout_correction if config.sampler_precision.activation_bits == 4 else "none"
