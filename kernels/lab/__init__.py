"""Real RL on a tiny mixture of experts, through our quantizers."""

from .run import Lag, Record, run_lab
from .settings import FullStack, Settings

__all__ = ["FullStack", "Lag", "Record", "Settings", "run_lab"]
