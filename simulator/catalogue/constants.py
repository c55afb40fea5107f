"""How a constant of the model is declared, with its basis.

published: stated by the source named. assumed: our choice. tuned: `make fit` finds it from published runs, and
lab: from the lab's study; for those two, the value written here is only a prior. Measured values are not here;
they come from the profile.
"""

from dataclasses import field, fields
from typing import Any, Literal


def constant(value: float, basis: Literal["published", "assumed", "lab"], meaning: str) -> float:
    return field(default=value, metadata={"basis": basis, "meaning": meaning})


def tuned(prior: float, doubt: float, meaning: str, basis: Literal["tuned", "lab"] = "tuned") -> float:
    """`doubt` is the factor by which the prior may well be off: one standard deviation, in logarithms."""
    return field(default=prior, metadata={"basis": basis, "meaning": meaning, "doubt": doubt})


def tuned_names(group: Any, basis: str = "tuned") -> list[str]:
    return [item.name for item in fields(group) if item.metadata["basis"] == basis]
