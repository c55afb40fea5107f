"""What a run spends time on besides sampling and training."""

from functools import partial

from .asynchrony import AsynchronyKnobs
from .cluster import COLOCATED
from .declaration import RunKnob, When

step = partial(RunKnob, "Step")
duration = partial(step, bounds=(0, 86_400), stops=(0, 5, 10, 20, 30, 60, 120, 300, 600, 1200), unit="s")
interval = partial(step, bounds=(0, 20_000), stops=(0, 5, 10, 20, 50, 100, 200), unit="steps")


def takes_no_time(seconds: str) -> When:
    return When(lambda config: not getattr(config, seconds), f"{seconds} is 0.", {seconds: 60})


def never_due(every: str) -> When:
    return When(
        lambda config: not 0 < getattr(config, every) <= config.steps,
        f"With {every} at {{config.{every}}}, none falls within the run.",
        lambda config: {every: min(50, config.steps)},
    )


class StepKnobs(AsynchronyKnobs):
    sync_transport: str = step(
        "Sync transport",
        "How weights reach split samplers.",
        choices={"broadcast": "Broadcast", "p2p": "Point to point", "delta": "Deltas"},
        inactive=[COLOCATED._replace(reason="Colocated weights cross no network.")],
        search=True,
        why=True,
    ).field("broadcast")
    reward_s: float = duration("Reward scoring", "Scoring time per step that nothing overlaps.").field(0.0)
    checkpoint_every: int = interval(
        "Checkpoint every",
        "Steps between checkpoints; 0 saves none.",
        inactive=[takes_no_time("checkpoint_s")],
    ).field(0)
    checkpoint_s: float = duration(
        "Checkpoint time",
        "The run's pause for one checkpoint, which counts in the duration and not in the step time.",
        inactive=[never_due("checkpoint_every")],
    ).field(0.0)
    eval_every: int = interval(
        "Evaluate every", "Steps between evaluations; 0 runs none.", inactive=[takes_no_time("eval_s")]
    ).field(0)
    eval_s: float = duration(
        "Evaluation time",
        "The run's pause for one evaluation, which counts in the duration and not in the step time.",
        inactive=[never_due("eval_every")],
    ).field(0.0)
