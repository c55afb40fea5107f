"""Reading a profile's terms: each is weighed against the shipped one, and has an uncertainty."""

import math
from typing import NamedTuple

from ..catalogue.formats import FORMATS
from ..errors import InputError
from .profile import Profile, shipped_profile

NEAR_ZERO = 1e-9
# These belong to the measured model, so another's say nothing of them.
OWN_LEVELS = ("noise.weights_kl", "noise.activations_kl", "floor.kl")


class Belief(NamedTuple):
    value: float
    log_sd: float


def base_of(term: str) -> str | None:
    """The term that this one is measured against, on the same tokens. Their ratio carries over between models."""
    name, *option, measure = term.split(".")
    if term in OWN_LEVELS or not measure.endswith("kl"):
        return None
    if option:
        return f"{name}.{measure}"
    return {
        "floor_kl": "floor.kl",
        "replay_kl": "floor.kl",
        "kl": "noise.activations_kl",
        "weights_kl": "noise.weights_kl",
        "activations_kl": "noise.activations_kl",
        "sampler_only_kl": "noise.weights_kl",
        "same_weights_kl": f"{name}.weights_kl",
        "both_sides_kl": f"{name}.activations_kl",
    }.get(measure, term.replace("_replay", ""))


def as_measured(profile: Profile, term: str, base: str | None) -> Belief | None:
    """The term over its base, with the spread between models if the profile pools several."""
    base_value = profile.terms.get(base, 0.0) if base else 1.0
    if term not in profile.terms or base_value < NEAR_ZERO:
        return None
    spread = (profile.spread or {}).get(term, 0.0)
    return Belief(profile.terms[term] / base_value, math.hypot(profile.relative_error(term), spread))


class Terms:
    """What a profile lacks comes from the shipped one, or else from the format's stand-in.

    A fit that only copied some release's shipped terms reads today's.
    """

    def __init__(self, profile: Profile) -> None:
        self.profile = profile if profile.has_own_terms else shipped_profile()
        self.source = self.profile.source
        self.borrowed: list[str] = []
        self.read: dict[str, Belief] = {}

    def value(self, term: str) -> float:
        return self._believe(term, None).value

    def ratio(self, term: str, base: str) -> float:
        """Levels differ between models, while ratios carry over."""
        return self._believe(term, base).value

    def log_sd(self, term: str) -> float:
        """The log-normal sigma of the term's ratio to its base: sampling error, and the spread between models."""
        return self._believe(term, base_of(term)).log_sd

    def _believe(self, term: str, base: str | None) -> Belief:
        if term not in self.profile.terms and term not in self.borrowed:
            self.borrowed.append(term)
        name = term.partition(".")[0]
        stand_in = FORMATS[name].stand_in if name in FORMATS else None
        belief = self._weigh(term, base)
        if belief is None and stand_in:
            belief = self._weigh(term.replace(name, stand_in, 1), base and base.replace(name, stand_in, 1))
        if belief is None:
            raise InputError(
                f"Neither this profile nor the shipped one has measured {term}. Run `halfbyte calibrate --full "
                f"--formats {name}` and use its profile, or choose another format.",
                knob="profile",
            )
        self.read[term] = belief
        return belief

    def _weigh(self, term: str, base: str | None) -> Belief | None:
        """The shipped ratio is the prior, in logarithms. A pool has been weighed already."""
        own = as_measured(self.profile, term, base)
        if own and (self.profile.spread is not None or term in OWN_LEVELS):
            return own
        prior = as_measured(shipped_profile(), term, base)
        if own is None or prior is None or prior.value < NEAR_ZERO:
            return own or prior
        if own.value < NEAR_ZERO:  # Lost in the noise.
            return prior
        variance = own.log_sd**2 + self._floor_share(base, min(own.value, prior.value)) ** 2
        weight = prior.log_sd**2 / (prior.log_sd**2 + variance)
        return Belief(prior.value * math.pow(own.value / prior.value, weight), math.sqrt(weight * variance))

    def _floor_share(self, base: str | None, ratio: float) -> float:
        """A format's KL is an excess over the BF16 floor, and no surer than that: devices differ by as much."""
        if base is None or not base.startswith("noise."):
            return 0.0
        return self.profile.terms.get("floor.kl", 0.0) / (ratio * self.profile.terms[base])
