"""Measures what quantization does to a real model, and returns the profile that the simulator reads."""

from .errors import CalibrationError
from .profile import write_profile
from .run import DEFAULT_MODEL, DEFAULT_TOKENS, calibrate

__all__ = ["DEFAULT_MODEL", "DEFAULT_TOKENS", "CalibrationError", "calibrate", "write_profile"]
