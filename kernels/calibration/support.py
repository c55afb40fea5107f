"""A short trial, so that an architecture that calibration would misread is refused before it is measured."""

import torch
from torch import Tensor

from .errors import CalibrationError, first_line, is_out_of_memory
from .harness import Harness, hidden_states
from .precision import Pass
from .rollouts import Batch
from .scoring import log_probabilities
from .weights import Matrix

TRIAL_TOKENS = 3
# Both ways run the same operations, but a GPU may sum in another order each time.
TOLERANCE = 0.02


@torch.no_grad()
def check_support(harness: Harness, prompt: list[int]) -> None:
    try:
        fault = _find_fault(harness, prompt)
    except Exception as error:  # Raised by the model's own code, and so of any type.
        if is_out_of_memory(error) or isinstance(error, FloatingPointError):
            raise
        fault = f"a trial run failed with {type(error).__name__}: {first_line(error)}"
    if fault:
        raise CalibrationError(
            f"Calibration does not support {type(harness.model).__name__}: {fault}. Choose another architecture "
            "of a similar shape, such as Llama, Qwen or Granite, or try another version of transformers."
        )


def _find_fault(harness: Harness, prompt: list[int]) -> str | None:
    rollouts, run = harness.sample(Batch([prompt, prompt[-4:]], [TRIAL_TOKENS] * 2), seed=0), Pass("trainer")
    found: list[str] = []

    def note(matrix: Matrix, x: Tensor) -> None:
        found.append(matrix.name)

    (state,) = harness.walk([rollouts], run, note)
    if not found:
        return "none of its experts' or MLPs' matmuls could be found"
    if hidden_states(state, rollouts).shape[:2] != rollouts.inputs.shape:
        return "its layers don't pass on one hidden state for each token"
    whole, walked = (log_probabilities(harness.logits(rollouts, run, start)) for start in (None, state))
    if not (whole - walked).abs().mean() <= TOLERANCE:
        return "its layers give other results when they are run one at a time"
    return None
