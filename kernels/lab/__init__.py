"""Real RL on a tiny mixture of experts, through our quantizers."""

from .settings import FullStack, Settings
from .training import Lag, Record, run_lab

__all__ = ["FullStack", "Lag", "Record", "Settings", "run_lab"]
