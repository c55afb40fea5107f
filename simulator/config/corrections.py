"""The corrections to a sampler's 4-bit activations, as far as time and mismatch depend on them."""

from ..catalogue.formats import FORMATS
from .config import Config

CORRECTABLE = ("nvfp4", "mxfp4", "hif4")
# The second matmul's arithmetic, over the first's: half of the channels, 2:4 sparsity, a quarter of the blocks.
RESIDUAL_SHARES = {"none": 0.0, "quads": 0.5, "resq": 0.5, "outlier_fallback": 0.25}


def active_correction(config: Config) -> str:
    return config.rollout_correction if FORMATS[config.rollout_format].activations in CORRECTABLE else "none"
