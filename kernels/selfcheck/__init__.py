"""Checks the kernels against their references on this machine's GPU, and times them."""

from .checks import failed_kernels
from .gpu import measure_gpu
from .report import SelfcheckError, as_text, selfcheck

__all__ = ["SelfcheckError", "as_text", "failed_kernels", "measure_gpu", "selfcheck"]
