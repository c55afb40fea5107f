"""What giving back half of the sampler GPUs would cost."""

from typing import TypedDict

from ..errors import Changes, InputError
from ..factors.reach import factors_for
from ..profile import Profile
from ..result.prediction import Prediction
from ..throughput.timing import time_run


class FewerSamplers(TypedDict):
    sentence: str
    what_if: Changes  # The same trainer, in a smaller cluster.
    throughput_ratio: float


def halve_samplers(run: Prediction, profile: Profile) -> FewerSamplers | None:
    """None where there are no samplers to spare: colocated, too few for the model, or the trainer is short."""
    config = run.config
    is_split = config.placement == "split"
    if not is_split or config.sampler_gpus == 1 or not run.layout.trainer.fits:
        return None
    kept = config.sampler_gpus // 2
    what_if: Changes = {"gpus": run.layout.trainer_gpus + kept, "sampler_gpus": kept}
    try:
        smaller = time_run(config.replace(**what_if), factors_for(config, profile))
    except InputError:
        return None
    ratio = smaller.summary["tokens_per_s"] / run.summary["tokens_per_s"]
    sentence = (
        f"With {kept} of the {config.sampler_gpus} sampler GPUs and the same trainer, throughput would change by "
        f"{ratio - 1:+.0%}, and that per GPU by {ratio * config.gpus / (run.layout.trainer_gpus + kept) - 1:+.0%}."
    )
    return {"sentence": sentence, "what_if": what_if, "throughput_ratio": ratio}
