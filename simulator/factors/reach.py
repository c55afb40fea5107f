"""How much of a fit carries over to another setting: as much as one published run says of another in its study."""

from contextlib import suppress

from ..config import Config
from ..data import TUNED_TIME
from ..errors import InputError
from ..profile import Profile
from ..profile.factors import Factors
from ..throughput.fitted_run import config_of, model_and_gpu
from ..throughput.layout import plan_layout
from ..throughput.trainer.job import Sharding
from .refit import refitted

# For each time factor, the knobs whose change makes it another layout.
LAYOUTS = {
    "sampling": ("sampler_tp", "sampler_ep", "dp_attention", "engine", "cuda_graphs"),
    "training": (*Sharding._fields, "dynamic_batch"),
    "push": ("placement", "sync_transport", "trainer_backend"),
    "overhead_s": ("placement",),
}


def factors_for(config: Config, profile: Profile) -> Factors:
    profile = refitted(profile)
    if not profile.fitted_run:
        return profile.factors
    logged, carried = config_of(profile.fitted_run).with_local_gpu(profile), {}
    for name in LAYOUTS:
        if apart := distance(config, logged, name):
            value, share = getattr(profile.factors, name), TUNED_TIME["reach"][apart]
            carried[name] = value * share if name == "overhead_s" else value**share
    return profile.factors.model_copy(update=carried)


def distance(config: Config, logged: Config, factor: str) -> str | None:
    """None where the factor applies whole. A layout that the logged run left out may have been any."""
    if model_and_gpu(config) != model_and_gpu(logged):
        return "model_or_gpu"
    knobs = {
        name: getattr(config, name)
        for name in LAYOUTS[factor]
        if getattr(logged, name) != getattr(config, name)
    }
    with suppress(InputError):  # What can't be laid out is refused later.
        chosen, logged_chosen = plan_layout(config).knobs, plan_layout(logged).knobs
        for name, value in knobs.items():
            if getattr(logged, name) is not None and chosen.get(name, value) != logged_chosen.get(
                name, getattr(logged, name)
            ):
                return "layout"
    return None
