"""Measures what quantization does to a real model, and returns the profile that the simulator reads.

`pipeline` is the place to start. `loading` and `placement` bring the model in, and `harness` runs it a layer at a
time, at any `precision`. `plan` names the terms, `stages` measures them in rounds, and `checkpoint` keeps what is
done. The rest serve one of these.
"""

from .errors import CalibrationError
from .output import free_name, write_profile
from .pipeline import calibrate
from .request import DEFAULT_MODEL

__all__ = ["DEFAULT_MODEL", "CalibrationError", "calibrate", "free_name", "write_profile"]
