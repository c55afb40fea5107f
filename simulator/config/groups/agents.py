"""Rollouts of several turns, which wait for a tool or a person between them."""

from functools import partial

from .declaration import RunKnob, When, doublings
from .workload import WorkloadKnobs

ONE_TURN = When(lambda config: config.turns == 1, "One turn calls no tool.", {"turns": 4})

agents = partial(RunKnob, "Agents", inactive=[ONE_TURN])


class AgentKnobs(WorkloadKnobs):
    turns: int = agents(
        "Turns",
        "Turns per rollout, with a wait between each two.",
        bounds=(1, 256),
        stops=doublings(1, 64),
        inactive=[],
    ).field(1)
    turn_wait_s: float = agents(
        "Wait between turns",
        "Mean wait for a tool or a person.",
        bounds=(0, 86_400),
        stops=(0, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600),
        unit="s",
    ).field(10.0)
    turn_wait_spread: float | None = agents(
        "Wait spread",
        "Sigma of the log-normal waits; real tools have heavy tails.",
        bounds=(0, 3),
        stops=[quarters / 4 for quarters in range(11)],
        follows="exponential waits",
        inactive=[
            ONE_TURN,
            When(lambda config: not config.turn_wait_s, "turn_wait_s is 0.", {"turn_wait_s": 10}),
        ],
    ).field(None)
    tool_tokens: int = agents(
        "Tool output",
        "Mean tokens that a tool returns per turn, which are prefilled, cached and trained through.",
        bounds=(0, 1_048_576),
        stops=(0, *doublings(64, 16_384)),
        unit="tokens",
    ).field(0)
    sandboxes: int | None = agents(
        "Sandboxes",
        "Most rollouts that hold an environment at once; each holds one from its start to its end.",
        bounds=(1, 2**20),
        stops=doublings(16, 16_384),
        why=lambda config: [2 * config.sandboxes] if config.sandboxes else [],
        follows="no limit",
    ).field(None)
    rollout_timeout_s: float | None = agents(
        "Rollout timeout",
        "Time from its start after which a rollout is given up, and trained on as far as it got.",
        bounds=(1, 1e7),
        stops=(60, 120, 300, 600, 900, 1800, 3600, 7200),
        unit="s",
        follows="no limit",
    ).field(None)

    @property
    def input_tokens(self) -> int:
        """All of a whole rollout that the policy doesn't generate: its prompt and its tools' output."""
        return self.prompt_tokens + (self.turns - 1) * self.tool_tokens

    @property
    def mean_context_tokens(self) -> float:
        """That of a rollout of mean length, halfway through."""
        return (self.prompt_tokens + self.input_tokens + self.mean_response_tokens) / 2
