"""The bottleneck: the work that, done in half the time, would raise throughput most."""

from collections import defaultdict
from contextlib import suppress
from typing import TypedDict

from ..errors import InputError
from ..factors.reach import factors_for
from ..profile import Profile
from ..result.prediction import Prediction
from ..throughput.costs import estimate_costs
from ..throughput.engine.state import CAUSES
from .time_split import LABELS, split_time
from .what_if import WORK, throughput, with_work

NOTABLE_SHARE = 0.1
CLEAR_RATIO = 1.15  # With a smaller gain, other work is close behind.


class Relief(TypedDict):
    work: str
    label: str
    throughput_ratio: float


class Bottleneck(TypedDict):
    work: str
    sentence: str
    if_halved: list[Relief]  # The largest gain first.


def find_bottleneck(run: Prediction, profile: Profile) -> Bottleneck:
    ratios = _halve_each(run, profile)
    # A variant can be past the size limit when this run is just within it. The ledger then decides.
    work = max(ratios, key=ratios.__getitem__, default=CAUSES[run.timing.usage.trainer_s.argmax()])
    verb = "are" if work in ("pushes", "tool_waits", "stragglers", "sandboxes") else "is"
    subject = LABELS[work][0].upper() + LABELS[work][1:]
    closely = ", but only just" if ratios.get(work, CLEAR_RATIO) < CLEAR_RATIO else ""
    return {
        "work": work,
        "sentence": f"{subject} {verb} the bottleneck{closely}: {_evidence(run, work)}.",
        "if_halved": [
            {"work": name, "label": LABELS[name], "throughput_ratio": ratio}
            for name, ratio in sorted(ratios.items(), key=lambda item: -item[1])
        ],
    }


def _halve_each(run: Prediction, profile: Profile) -> dict[str, float]:
    config, layout = run.config, run.layout
    costs = estimate_costs(config, layout, factors_for(config, profile))
    variants = {work: (config, with_work(costs, work, costs, 0.5)) for work in WORK}
    if not costs.overhead_s:
        del variants["overhead"]
    if config.turns > 1 and config.turn_wait_s:
        variants["tool_waits"] = config.replace(turn_wait_s=config.turn_wait_s / 2), costs
    if config.turns > 1 and config.sandboxes:  # Twice as many halve the wait for one.
        variants["sandboxes"] = config.model_copy(update={"sandboxes": 2 * config.sandboxes}), costs
    if config.reward_s:
        variants["scoring"] = config.replace(reward_s=config.reward_s / 2), costs
    ratios = {}
    for work, (changed, cheaper) in variants.items():
        with suppress(InputError):
            ratios[work] = throughput(changed, layout, cheaper) / run.summary["tokens_per_s"]
    return ratios


def _evidence(run: Prediction, work: str) -> str:
    split, summary = split_time(run.timing), run.summary
    trainer = {piece["cause"]: piece["share"] for piece in split["trainer"]}
    lost: defaultdict[str, float] = defaultdict(float)
    for piece in split["samplers"]:
        if piece["kind"] != "working":
            lost[piece["cause"]] += piece["share"]
    if run.config.placement == "colocated":
        lost.pop("training", None)  # Taking turns is no loss: the same GPUs are at work.

    if summary["dropped_share"] >= NOTABLE_SHARE:
        samplers = f"{summary['dropped_share']:.0%} of what the samplers generate is dropped"
    elif max(lost.values(), default=0) >= NOTABLE_SHARE:
        cause = max(lost, key=lost.__getitem__)
        samplers = f"the samplers' batches are {lost[cause]:.0%} empty because of {LABELS[cause]}"
    else:
        samplers = f"the samplers are saturated, at {split['mean_batch_sequences']:,.0f} sequences a replica"

    if work == "training":
        return f"it takes {trainer['training']:.0%} of each step, and {samplers}"
    if work in ("pushes", "overhead", "scoring"):
        return f"the trainer loses {trainer.get(work, 0):.0%} of each step that way, and the samplers {lost[work]:.0%}"
    if work == "tool_waits":
        samplers = f"they leave the samplers' batches {lost[work]:.0%} empty"
    if work == "sandboxes":
        samplers = f"rollouts that wait for one leave the samplers' batches {lost[work]:.0%} empty"
    return f"the trainer idles for {1 - trainer['training']:.0%} of each step, and {samplers}"
