"""A run's knobs: their declarations and rules, and the links and files that carry them."""

from .config import KNOBS, STABILITY_KNOBS, Config
from .groups.cluster import MAX_GPUS

__all__ = ["KNOBS", "MAX_GPUS", "STABILITY_KNOBS", "Config"]
