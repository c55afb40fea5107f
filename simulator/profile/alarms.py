"""What a log showed of a collapse. A profile holds the figures and not the words, since a link can be a stranger's."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

SignalName = Literal[
    "kl",
    "logprob_gap",
    "reward",
    "effective_sample_share",
    "gradient_norm",
    "clipped_share",
    "entropy",
    "mean_response_tokens",
    "truncated_share",
]
SUBJECTS: dict[SignalName, str] = {
    "kl": "KL between sampler and trainer",
    "logprob_gap": "the log-probability gap",
    "reward": "reward",
    "effective_sample_share": "the effective sample size's share",
    "gradient_norm": "the gradient norm",
    "clipped_share": "the share of clipped tokens",
    "entropy": "entropy",
    "mean_response_tokens": "the response length",
    "truncated_share": "the share of truncated responses",
}
Step = Annotated[int, Field(ge=0, lt=2**53)]


class Alarm(BaseModel):
    """One signal that has left its level, and has not come back."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    signal: SignalName
    since_step: Step  # The last at the old level.
    step: Step  # From which it has been clear.
    before: float
    now: float | None = None  # None once it is NaN.
    has_halved: bool = False  # Of reward: the collapse itself, and no warning of one.

    def as_json(self) -> dict[str, Any]:
        return self.model_dump() | {"text": f"In the log, {self}."}

    def __str__(self) -> str:
        subject = SUBJECTS[self.signal]
        if self.now is None:
            return f"{subject} has been NaN since step {self.since_step:,}"
        if self.now == self.before:
            return f"{subject} has been at {_figure(self.now)} from the start"
        verb = "risen" if self.now > self.before else "fallen"
        return f"{subject} has {verb} from {_figure(self.before)} to {_figure(self.now)} since step {self.since_step:,}"


def state_alarms(alarms: Sequence[Alarm]) -> str:
    """The headline."""
    state = "has collapsed" if any(alarm.has_halved for alarm in alarms) else "shows the signs of a collapse"
    return f"Alarm: the logged run {state}. In its log, {'; '.join(map(str, alarms))}."


def advise(alarms: Sequence[Alarm]) -> str:
    signals = {alarm.signal for alarm in alarms}
    if signals & {"kl", "logprob_gap", "effective_sample_share", "clipped_share"}:
        remedy = "lower the learning rate, or narrow the mismatch: less lag, or a more precise sampler"
    elif "gradient_norm" in signals:
        remedy = "lower the learning rate"
    else:
        remedy = "read recent samples for a fault in the data or the reward, and try a lower learning rate"
    step = min(alarm.since_step for alarm in alarms)
    return f"Keep a checkpoint from step {step:,} or earlier. From there, {remedy}."


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2g}"
