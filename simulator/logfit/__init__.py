"""Fits the model to the log of a real run, and watches one that is still going."""

from .fitting import Fit, fit_run
from .watching import watch_run

__all__ = ["Fit", "fit_run", "watch_run"]
