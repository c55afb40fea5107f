"""Fits the model to the log of a real run."""

from .fitting import Fit, fit_run

__all__ = ["Fit", "fit_run"]
