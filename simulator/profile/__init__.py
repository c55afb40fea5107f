"""What was measured: quantization error on a model, a GPU's rates, and a logged run."""

from .profile import REMAKE, MeasuredGpu, Profile, Terms, parse_profile, shipped_profile

__all__ = ["REMAKE", "MeasuredGpu", "Profile", "Terms", "parse_profile", "shipped_profile"]
