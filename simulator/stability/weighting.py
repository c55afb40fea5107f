"""The causes of mismatch don't destabilize equally: this weighs each by the drift that it makes."""

import math

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from .constants import DRIFT, DriftConstants
from .mismatch import Mismatch

REFERENCE_ROLLOUTS = 256

WeightedKl = dict[str, NDArray[np.float64]]  # By cause and step.


def weigh_mismatch(config: Config, mismatch: Mismatch, constants: DriftConstants = DRIFT) -> WeightedKl:
    # A larger batch averages out what differs from token to token. It does nothing for a bias.
    averaged = 2 / (1 + relative_batch(config))
    exposure = optimizer_exposure(config, constants)
    weights = constants.weights_harm * mismatch.sampler_weights_kl
    weights += averaged * constants.trainer_harm * mismatch.trainer_weights_kl
    activations = constants.activations_harm * mismatch.sampler_activations_kl
    activations += constants.trainer_harm * mismatch.trainer_activations_kl
    levels = {
        "floor": averaged * (mismatch.engine_kl + constants.routing_harm * mismatch.routing_kl),
        "weights": exposure * weights,
        "activations": exposure * averaged * activations,
        "staleness": averaged * constants.staleness_harm * mismatch.stale_kl,
    }
    weighted_kl = {cause: np.full_like(mismatch.stale_kl, level) for cause, level in levels.items()}
    # A wrong gradient makes no mismatch of its own. It corrects less of the rest, unless the sampler is
    # unquantized: the published FP4 trainers, and the lab's, lose little under one.
    matters = config.sampler_precision.weights is not None
    uncorrected_share = matters * constants.gradient_harm * math.sqrt(mismatch.gradient_error)
    return weighted_kl | {"gradient": uncorrected_share * np.sum(list(weighted_kl.values()), axis=0)}


def relative_batch(config: Config) -> float:
    return config.batch_size * config.group_size / REFERENCE_ROLLOUTS


def optimizer_exposure(config: Config, constants: DriftConstants) -> float:
    return {"adam": 1.0, "muon": constants.muon_exposure, "sgd": constants.sgd_exposure}[config.optimizer]
