"""A calibration from start to finish."""

import math
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import torch

from ..formats.table import FORMATS
from . import loading
from .anatomy import dissect
from .errors import CalibrationError
from .gradients import measure_gradients, plan_backwards
from .harness import Harness
from .mismatch import Mismatch, plan_comparisons
from .profile import build_profile
from .prompts import encode_prompts
from .rollouts import plan_batches

DEFAULT_MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
DEFAULT_TOKENS = 1024
MIN_TOKENS, MAX_TOKENS = 64, 2**20
MEASURED_FORMATS = tuple(name for name in FORMATS if name != "bf16")

Progress = Callable[[int, int, str], None]


def calibrate(
    model: str = DEFAULT_MODEL,
    formats: Sequence[str] | None = None,
    tokens: int = DEFAULT_TOKENS,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Measure a model on the current CUDA device, or else on the CPU, and return its profile.

    Args:
        model: A name on the Hugging Face Hub, or a folder.
        formats: Those to measure; all, if left out. BF16 is always measured, as the floor.
        tokens: How many tokens to sample and score.
        progress: Called as each stage begins, and at the end, with the stages done, their total and a label.

    Raises:
        CalibrationError: With the cause and a way out.
    """
    formats = _check_formats(formats)
    if not isinstance(tokens, int) or not MIN_TOKENS <= tokens <= MAX_TOKENS:
        raise CalibrationError(
            f"Cannot measure {tokens!r} tokens. Choose a whole number from {MIN_TOKENS} to {MAX_TOKENS}."
        )
    try:
        return _calibrate(model, formats, tokens, progress or (lambda done, total, label: None))
    except FloatingPointError as error:
        raise CalibrationError(
            f"{model} gives NaN or infinity in BF16. Check that the checkpoint is intact, or choose another."
        ) from error
    except (RuntimeError, MemoryError) as error:
        if not loading.is_out_of_memory(error):
            raise
        raise CalibrationError(
            f"Ran out of memory while measuring {model}. Free some, ask for fewer tokens (512 or less makes "
            "the smallest batch), or choose a smaller model."
        ) from error


def _check_formats(formats: Sequence[str] | None) -> list[str]:
    if formats is None:
        return list(MEASURED_FORMATS)
    names = [formats] if isinstance(formats, str) else formats
    choices = f"Choose from {', '.join(MEASURED_FORMATS)}."
    for name in names:
        if name not in FORMATS:
            raise CalibrationError(f"Unknown format {name!r}. {choices}")
    if not (measured := [name for name in MEASURED_FORMATS if name in names]):
        raise CalibrationError(f"No quantized format was named, so there is nothing to measure. {choices}")
    return measured


def _calibrate(name: str, formats: list[str], tokens: int, progress: Progress) -> dict[str, Any]:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    skeleton = loading.load_skeleton(name)
    loading.check_memory(name, skeleton, device)
    prompts = encode_prompts(loading.load_tokenizer(name))

    batches = plan_batches(prompts, tokens)
    mismatch = Mismatch(plan_comparisons(formats, is_mixture=bool(dissect(skeleton).routed)))
    backwards = plan_backwards(formats)
    # Loading; sampling and comparing, for each batch; the unquantized gradient and the others.
    stages, done = 1 + len(batches) * (1 + len(mismatch.plan)) + 1 + len(backwards), count()

    def begin(label: str) -> None:
        progress(next(done), stages, label)

    begin("Loading the model")
    harness = Harness(loading.load_model(name, device))
    for seed, batch in enumerate(batches):
        begin(f"Sampling {batch.tokens} tokens")
        rollouts = harness.sample(batch, seed)
        mismatch.add(harness, rollouts, begin)
    terms = mismatch.terms() | measure_gradients(harness, rollouts, backwards, begin)
    if not all(map(math.isfinite, terms.values())):
        raise FloatingPointError("A term is not finite.")
    begin("Done")

    prompts_used = min(len(prompts), sum(len(batch.prompts) for batch in batches))
    return build_profile(name, harness, prompts_used, mismatch.tokens, terms)
