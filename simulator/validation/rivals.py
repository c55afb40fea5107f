"""The two simple forecasts that ours must beat. Each learns from the shipped cases, less the study asked about."""

import math
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from ..catalogue.cases import Case, shipped_cases
from ..config import Config
from ..stability.load import CHOICES, REFERENCE_KL_COEF, REFERENCE_ROLLOUTS, REFERENCE_TOKENS
from .published import case_config


def base_rate(case: Case) -> float:
    return float(_without(case.study)[1].mean())


def logistic(case: Case) -> float:
    """A regression on the knobs that our model reads, with unit normal priors."""
    return float(expit(_terms(case_config(case)) @ _coefficients(case.study)))


def _terms(config: Config) -> list[float]:
    sampler, trainer, model = config.sampler_precision, config.trainer_precision, config.model_shape
    chosen = (config.importance_correction, config.ratio_level, config.loss, config.start, config.optimizer)
    sizes = (
        config.batch_size * config.group_size / config.minibatches / REFERENCE_ROLLOUTS,
        config.minibatches,
        config.learning_rate / 1e-6,
        1 + config.off_policy,
        config.mean_response_tokens / REFERENCE_TOKENS,
        1 + config.kl_coef / REFERENCE_KL_COEF,
        model.parameters / 30e9,
    )
    return [
        1.0,
        *(choice in chosen for choice in CHOICES),
        config.routing_replay,
        model.experts is not None and not config.routing_replay,
        sampler.weights != trainer.weights,
        sampler.activations is not None or config.kv_format == "fp8",
        config.turns > 1,
        config.lora_rank > 0,
        *map(math.log, sizes),
    ]


@cache
def _shipped() -> tuple[NDArray[np.str_], NDArray[np.float64], NDArray[np.float64]]:
    cases = [case for case in shipped_cases() if case.has("collapsed")]
    return (
        np.array([case.study for case in cases]),
        np.array([_terms(case_config(case)) for case in cases]),
        np.array([case.value("collapsed") for case in cases]),
    )


def _without(study: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    studies, terms, collapsed = _shipped()
    return terms[studies != study], collapsed[studies != study]


@lru_cache(maxsize=256)
def _coefficients(study: str) -> NDArray[np.float64]:
    terms, collapsed = _without(study)

    def energy(coefficients: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = terms @ coefficients
        value = (np.logaddexp(0, logits) - collapsed * logits).sum() + coefficients @ coefficients / 2
        return value, (expit(logits) - collapsed) @ terms + coefficients

    return np.asarray(minimize(energy, np.zeros(terms.shape[1]), jac=True, method="L-BFGS-B").x)
