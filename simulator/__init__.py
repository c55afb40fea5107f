"""Throughput against stability in low-precision, asynchronous RL.

>>> result = simulate(Config(off_policy=4, rollout_format="nvfp4"))
>>> result["summary"]["added_risk"] > 0
True
"""

from .config import Config
from .config.files import load_config, load_lengths, load_model, load_profile
from .config.links import make_link, parse_link
from .errors import InputError
from .profile import Profile
from .result.simulation import Result, simulate

__all__ = [
    "Config",
    "InputError",
    "Profile",
    "Result",
    "load_config",
    "load_lengths",
    "load_model",
    "load_profile",
    "make_link",
    "parse_link",
    "simulate",
]
