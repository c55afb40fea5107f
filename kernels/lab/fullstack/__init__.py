"""The four modules of Full-Stack FP4 (arXiv 2607.04422), as we read its abstract. See docs/stability.md."""

from .adam import Fp4AdamW
from .attention import mixed_attention
from .linear import LoraSvdLinear
from .muon import Fp4Muon

__all__ = ["Fp4AdamW", "Fp4Muon", "LoraSvdLinear", "mixed_attention"]
