"""What is trained, and on what rollouts. Neither search nor Why changes the job itself."""

from functools import partial
from typing import Any

from ...catalogue.model_names import preset_for
from ...catalogue.models import MODELS
from ...parsing.knobs import Knobs
from ..custom.lengths import ResponseLengths
from ..custom.model import CustomModel
from .declaration import RunKnob, When, doublings

workload = partial(RunKnob, "Workload")


def usual_mean_tokens(knobs: dict[str, Any]) -> float:
    horizon, measured = knobs["horizon"], knobs["response_lengths"]
    return float(measured.mean_tokens(horizon) if measured else max(1, horizon / 2))


class WorkloadKnobs(Knobs):
    custom_model: CustomModel | None = workload(
        "Your model",
        "A model of your own: the content of its config.json, or its shape.",
        build=CustomModel.read,
    ).field(None)
    model: str = workload(
        "Model",
        "The policy, whose shape sets its memory, its arithmetic and its mismatch floor.",
        choices={name: model.label for name, model in MODELS.items()},
        custom_choices={"custom": "Your own"},
        identify=preset_for,
        follows="qwen3-30b-a3b, or your own if you give one",
    ).field(lambda knobs: "custom" if knobs["custom_model"] else "qwen3-30b-a3b")
    response_lengths: ResponseLengths | None = workload(
        "Your lengths",
        "Measured response lengths, which rollouts draw from in place of a log-normal.",
        build=ResponseLengths.read,
    ).field(None)
    batch_size: int = workload(
        "Batch size",
        "Prompts per trainer step: more fill the samplers better and quieten the gradient.",
        bounds=(1, 65_536),
        stops=doublings(4, 512),
        unit="prompts",
    ).field(32)
    group_size: int = workload(
        "Group size",
        "Completions per prompt; a group is trained only when it is whole.",
        bounds=(1, 256),
        stops=doublings(1, 64),
    ).field(8)
    minibatches: int = workload(
        "Minibatches",
        "Optimizer updates per step; each one after the first trains on staler samples.",
        bounds=(1, 256),
        stops=doublings(1, 32),
    ).field(1)
    horizon: int = workload(
        "Horizon",
        "Most tokens that one completion may generate, over all its turns.",
        bounds=(1, 1_048_576),
        stops=doublings(1024, 131_072),
        unit="tokens",
        follows="8,192, or the longest of your measured lengths",
    ).field(lambda knobs: knobs["response_lengths"].longest if knobs["response_lengths"] else 8192)
    mean_response_tokens: float = workload(
        "Mean length",
        "Mean generated length at the first step, after the cut at the horizon.",
        bounds=(1, 1_048_576),
        stops=doublings(256, 65_536),
        unit="tokens",
        follows="half the horizon, or the mean of your measured lengths",
    ).field(usual_mean_tokens)
    length_spread: float = workload(
        "Length spread",
        "Sigma of the log-normal lengths: 0 makes them equal, and more makes stragglers.",
        bounds=(0, 3),
        stops=[tenths / 10 for tenths in range(16)],
        inactive=[
            When(
                lambda config: config.response_lengths is not None,
                "The measured lengths set the spread.",
                {"response_lengths": None},
            )
        ],
    ).field(0.6)
    length_growth: float = workload(
        "Length growth",
        "Mean length at the last step over that at the first.",
        bounds=(0.1, 20),
        stops=(0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4),
    ).field(1.0)
    oversampling: float = workload(
        "Oversampling",
        "Groups generated per group trained, as under dynamic sampling.",
        bounds=(1, 16),
        stops=(1, 1.25, 1.5, 2, 2.5, 3, 4),
    ).field(1.0)
    prompt_tokens: int = workload(
        "Prompt length",
        "Mean prompt length, which is prefilled, cached and trained through.",
        bounds=(0, 1_048_576),
        stops=doublings(64, 32_768),
        unit="tokens",
    ).field(256)
    steps: int = workload(
        "Steps",
        "Trainer steps to simulate; a longer run has more time to collapse.",
        bounds=(1, 20_000),
        stops=(50, 100, 150, 200, 300, 400, 600, 800, 1000, 1500, 2000, 3000, 4000),
    ).field(400)
    seed: int = workload(
        "Seed",
        "Seeds the lengths and the waits.",
        bounds=(0, 2**32 - 1),
    ).field(0)
