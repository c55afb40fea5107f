"""What was measured: quantization error on a model, a GPU's rates, and a logged run."""

from .profile import REMAKE, MeasuredGpu, Profile, parse_profile, shipped_profile
from .terms import Terms

__all__ = ["REMAKE", "MeasuredGpu", "Profile", "Terms", "parse_profile", "shipped_profile"]
