"""What a run spends time on besides sampling and training."""

from functools import partial

from .asynchrony import AsynchronyKnobs
from .cluster import COLOCATED
from .declaration import RunKnob, When

step = partial(RunKnob, "Step")
duration = partial(step, bounds=(0, 86_400), stops=(0, 5, 10, 20, 30, 60, 120, 300, 600, 1200), unit="s")
interval = partial(step, bounds=(0, 20_000), stops=(0, 5, 10, 20, 50, 100, 200), unit="steps")


def needs(partner: str, usual: int) -> When:
    return When(lambda config: not getattr(config, partner), f"{partner} is 0.", {partner: usual})


class StepKnobs(AsynchronyKnobs):
    sync_transport: str = step(
        "Sync transport",
        "How weights reach split samplers.",
        choices={"broadcast": "Broadcast", "p2p": "Point to point", "delta": "Deltas"},
        inactive=[COLOCATED._replace(reason="Colocated weights cross no network.")],
    ).field("broadcast")
    reward_s: float = duration("Reward scoring", "Scoring time per step that nothing overlaps.").field(0.0)
    checkpoint_every: int = interval(
        "Checkpoint every", "Steps between checkpoints; 0 saves none.", inactive=[needs("checkpoint_s", 60)]
    ).field(0)
    checkpoint_s: float = duration(
        "Checkpoint time",
        "The run's pause for one checkpoint, which counts in the duration and not in the step time.",
        inactive=[needs("checkpoint_every", 50)],
    ).field(0.0)
    eval_every: int = interval(
        "Evaluate every", "Steps between evaluations; 0 runs none.", inactive=[needs("eval_s", 300)]
    ).field(0)
    eval_s: float = duration(
        "Evaluation time",
        "The run's pause for one evaluation, which counts in the duration and not in the step time.",
        inactive=[needs("eval_every", 50)],
    ).field(0.0)
