"""How a constant of the model is declared, with its basis.

published: stated by the source named. assumed: our choice. tuned: `make fit` finds it from published runs, and the
value written here is only a prior. Measured values are not here; they come from the profile.
"""

from dataclasses import field, fields
from typing import Any, Literal


def constant(value: float, basis: Literal["published", "assumed"], meaning: str) -> float:
    return field(default=value, metadata={"basis": basis, "meaning": meaning})


def tuned(prior: float, doubt: float, meaning: str) -> float:
    """`doubt` is the factor by which the prior may well be off: one standard deviation, in logarithms."""
    return field(default=prior, metadata={"basis": "tuned", "meaning": meaning, "doubt": doubt})


def tuned_names(group: Any) -> list[str]:
    return [item.name for item in fields(group) if item.metadata["basis"] == "tuned"]
