"""A calibration from start to finish."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..driver import unusable_gpu
from .checkpoint import cache_folder, open_checkpoint
from .errors import CalibrationError, is_out_of_memory
from .forecast import describe_needs
from .gpu import check_kernels, measure_rates
from .harness import Harness
from .loading import Source
from .output import Output
from .placement import Place, available_bytes, plan_places
from .profile import VERSION, build_profile, describe_machine, describe_model, describe_modules
from .prompt_files import Prompt, read_prompts
from .prompts import MAX_PROMPT_TOKENS, PROMPTS, SYSTEM_MESSAGE, encode_prompt, shorten
from .request import DEFAULT_MODEL, MAX_TOKENS, Request, check_request
from .rollouts import COMPLETION_TOKENS, draw_prompts
from .stages import Progress, Stages
from .support import check_support

Warn = Callable[[str], None]


def calibrate(
    model: str = DEFAULT_MODEL,
    formats: Sequence[str] | None = None,
    tokens: int | None = None,
    *,
    full: bool = False,
    precision: float | None = None,
    minutes: float | None = None,
    seed: int = 0,
    only: str = "",
    prompts: Path | None = None,
    max_memory_gb: float | None = None,
    out: Path | None = None,
    progress: Progress = lambda done, total, label: None,
    warn: Warn = warnings.warn,
) -> dict[str, Any]:
    """Measure a model on the visible GPUs, or else on the CPU, and return its profile.

    After an interruption, a call with the same arguments goes on where the last one stopped.

    Args:
        model: A name on the Hugging Face Hub, or a folder.
        formats: Those to measure. BF16 is always measured, as the floor.
        tokens: How many tokens to sample and score in a round.
        full: Also measure the corrections, and by default every format, on more tokens.
        precision: Add rounds until each term's 95% interval is within this share of it.
        minutes: Add rounds until this time is up. The first round always ends.
        seed: Chooses the prompts and the tokens.
        only: Patterns of the terms to measure, such as `nvfp4.*,position.*`.
        prompts: A text or JSONL file, in place of the built-in prompts.
        max_memory_gb: The most to plan for on each GPU, or in main memory if there is none.
        out: Where to write the profile, whole or not at all. A file is replaced only if nothing in it is lost.
        progress: Called as each stage begins, and at the end, with the stages done, their total and a label.
            Before any weight is read, a label that starts with `Expect` estimates the memory and the time.
        warn: Told of what was left out, cut short or moved.

    Raises:
        CalibrationError: With the cause and a way out.
    """
    request = check_request(formats, tokens, full, precision, minutes, seed, only)
    if max_memory_gb is not None and not 0 < max_memory_gb < 1e6:
        raise CalibrationError(
            f"--max-memory {max_memory_gb} is no amount of memory. Give it in GB, such as 20."
        )
    output = None if out is None else Output(out, [Path(model), *([prompts] if prompts else [])])
    if output:
        output.check()
    # A run on the CPU takes many times as long and times no GPU, so beside a GPU it must be asked for.
    if problem := unusable_gpu():
        raise CalibrationError(f"{problem} To calibrate on the CPU, set CUDA_VISIBLE_DEVICES= (to nothing).")
    own_prompts = None if prompts is None else read_prompts(prompts, warn)
    try:
        return _calibrate(Source(model), request, own_prompts, max_memory_gb, output, progress, warn)
    except FloatingPointError as error:
        raise CalibrationError(
            f"{model} gives NaN or infinity in BF16. Check that the checkpoint is intact, or choose another."
        ) from error
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise CalibrationError(
            f"Ran out of memory while measuring {model}. Free some, or give a lower --max-memory so that more "
            "layers are offloaded, or ask for fewer tokens, or choose a smaller model."
        ) from error


def _calibrate(
    source: Source,
    request: Request,
    own_prompts: list[Prompt] | None,
    max_memory_gb: float | None,
    output: Output | None,
    progress: Progress,
    warn: Warn,
) -> dict[str, Any]:
    skeleton = source.skeleton
    context = getattr(skeleton.config.get_text_config(), "max_position_embeddings", None) or MAX_TOKENS
    prompts = _encode_prompts(source, request, own_prompts, context, warn)

    def describe(tokens: int, sequences: int) -> dict[str, Any]:
        kind = f"of {len(own_prompts)} own prompts" if own_prompts else "built-in maths prompts"
        sampled = {"prompts": f"{min(sequences, len(prompts))} {kind}", "tokens": tokens}
        return describe_model(source) | sampled | describe_machine()

    planned = describe(MAX_TOKENS if request.precision else request.tokens, len(prompts))
    # The prompts as text, since some chat templates hold today's date. A run may resume with more time.
    identity = [replace(request, minutes=0), source.fingerprint, own_prompts, planned]
    with open_checkpoint(identity) as checkpoint:
        stages = Stages(request, source.anatomy, prompts, context, checkpoint, progress)
        available, batches = available_bytes(max_memory_gb), stages.largest_batches
        places = plan_places(source.name, skeleton, batches, available, cache_folder(), source.copy_bytes)
        gpus = [torch.device("cuda", at) for at in dict.fromkeys(places.values()) if isinstance(at, int)]
        if output:
            outline = {"terms": stages.terms, "layers": [each.ranks for each in stages.plan], "gpu": gpus}
            output.check({"version": VERSION, "source": planned, **outline})
        packs, rates = False, None
        if gpus:  # Before the forecast, which runs the kernels.
            stages.report(f"Checking the kernels and timing the GPU, {planned['device']}")
            can_pack = [check_kernels(gpu, warn) for gpu in gpus]
            packs, rates = all(can_pack), measure_rates(gpus[0], warn)
        stages.report(describe_needs(skeleton, stages, places, source.copy_bytes))
        if not gpus:
            stages.report(f"Measuring on the {planned['device']}, without a GPU")
        stages.report(_describe_loading(places, resumes=not checkpoint.is_empty))
        harness = Harness(source.load_model(places, checkpoint.scratch), packs)
        check_support(harness, min(prompts, key=len))
        if grids := harness.leave_grids():
            formats = " or ".join(sorted({grid.format for grid in grids}))
            warn(
                f"{len(grids)} of the weight tensors lie on the grid of {formats}, as in a BF16 copy of a "
                "quantized release. Training moves them off it, so they are measured in that state."
            )
        measured = stages.measure(harness)
        if measured.unresolved:
            warn(
                f"The time ran out with {len(measured.unresolved)} intervals wider than ±{request.precision:.0%}, "
                f"such as that of {min(measured.unresolved)}. For narrower ones, raise --minutes."
            )
        done = describe(measured.tokens, measured.sequences)
        profile = build_profile(done, measured, describe_modules(skeleton), rates)
        if output:
            output.write(profile)
        stages.report("Done")
    return profile


def _encode_prompts(
    source: Source, request: Request, own: list[Prompt] | None, context: int, warn: Warn
) -> list[list[int]]:
    tokenizer, texts = source.load_tokenizer(), own or PROMPTS
    system = None if own else SYSTEM_MESSAGE
    drawn = (
        encode_prompt(tokenizer, texts[index], system)
        for index in draw_prompts(len(texts), request.tokens, request.seed)
    )
    if not (prompts := [ids for ids in drawn if ids]):
        raise CalibrationError(f"{source.name}'s tokenizer makes no tokens of the prompts. Choose others.")

    room = context - COMPLETION_TOKENS
    limit = room if 0 < room < MAX_PROMPT_TOKENS else MAX_PROMPT_TOKENS
    if long := sum(len(ids) > limit for ids in prompts):
        warn(f"{long} of the {len(prompts)} prompts drawn were cut to {limit} tokens, in the middle.")
    return [shorten(ids, limit) for ids in prompts]


def _describe_loading(places: dict[str, Place], resumes: bool) -> str:
    main = next(iter(places.values()))
    offloaded = sum(place in ("cpu", "disk") and place != main for place in places.values())
    label = (
        f"Loading the model, with {offloaded} of its layers offloaded" if offloaded else "Loading the model"
    )
    return f"{label}, to resume" if resumes else label
