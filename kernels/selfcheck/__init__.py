"""Checks the kernels against their twins on this machine's GPU, and times them."""

from .card import measure_card
from .checks import failed_kernels
from .report import SelfcheckError, as_text, selfcheck

__all__ = ["SelfcheckError", "as_text", "failed_kernels", "measure_card", "selfcheck"]
