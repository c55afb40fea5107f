"""Measures what quantization does to a real model, and returns the profile that the simulator reads."""

from .errors import CalibrationError
from .output import free_name, write_profile
from .pipeline import calibrate
from .request import DEFAULT_MODEL

__all__ = ["DEFAULT_MODEL", "CalibrationError", "calibrate", "free_name", "write_profile"]
