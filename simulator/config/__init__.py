"""A run's knobs: their declarations and rules, and the links and files that carry them."""

from .config import MAX_GPUS, Config

__all__ = ["MAX_GPUS", "Config"]
