"""The engine's state: tables of plain records, which numba compiles to C structs.

A version of the weights is the number of trainer steps behind them, so step k trains version k.
Rollouts and groups are numbered in the order in which they start.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ..costs import Costs
from ..workload import Workload

NONE = -1
NEVER = np.inf

ADMIT, DROP, QUEUE = range(3)
DRAIN, IN_FLIGHT, RECOMPUTE = range(3)
RUNNING, FINISHED, OUT_OF_SLOTS, OUT_OF_EVENTS, STALLED = range(5)
# Who owns an event. Replica r is FIRST_REPLICA + r, and at equal times the lower number goes first.
TRAINER, TOOLS, FIRST_REPLICA = range(3)


class Rules(NamedTuple):
    steps: int
    batch_groups: int
    group_size: int
    oversampling_permille: int  # A whole number, so that counts of kept groups are exact.
    horizon_tokens: int
    prompt_tokens: int
    turns: int
    replicas: int
    max_concurrent: int
    kv_capacity_tokens: int
    headroom_tokens: int
    colocated: bool
    off_policy: int
    staleness_rule: int
    sync_interval: int
    sync_mode: int


class Watch(NamedTuple):
    """What the engine does for the sake of its caller, with no effect on the schedule."""

    trace_from_step: int
    trace_to_step: int
    trace_stride: int  # Every so-manyth rollout goes into the trace.
    spare_events: float  # The run is given up once it is this far beyond its allowance.
    events_per_step: float


class Run:
    status: int
    now_s: float
    events: int
    step: int  # Steps that the trainer has begun.
    steps_closed: int
    trainer_free_s: float
    push_due: bool
    version: int  # The newest that was pushed.
    paused_until_s: float
    started: int  # Rollouts.
    started_groups: int
    next_draw: int  # From the pool of lengths.
    start_limit: int
    in_flight: int
    drained_s: float  # When the last rollout in flight finished.
    active_s: float  # Time with rollouts in flight and no pause.
    ready: int  # Groups.
    parked: int
    spans: int
    generated_tokens: int
    filtered_tokens: int
    dropped_tokens: int


class Replica:
    """Its sequences advance together, so one counter of iterations serves them all."""

    index: int
    version: int
    iterations: int
    version_sum: int  # Over those iterations; its growth during a stay gives a rollout's own sum.
    load: int  # Rollouts that it has begun and not finished.
    cached: int  # Those of them that hold KV: all but the preempted.
    running: int  # Those of them in the batch.
    cached_tokens: int
    running_tokens: int
    first_returned: int  # A queue of rollouts that are back from a wait.
    last_returned: int
    first_preempted: int  # A stack.
    stretch_iterations: int  # A stretch is a prefill, then iterations with a fixed batch.
    stretch_start_s: float
    decode_start_s: float
    busy_s: float


class Rollout:
    number: int
    group: int
    replica: int
    length_tokens: int  # 0 marks a free slot.
    turn: int
    first_version: int
    tokens: int  # This and the next are less their replica's counters while the rollout is in the batch.
    version_sum: int
    joined_s: float
    next: int


class Group:
    in_use: bool
    kept: bool  # False if dynamic sampling will filter it out.
    version: int  # Of its oldest token.
    unfinished: int
    truncated: int
    tokens: int
    version_sum: int
    first_version_sum: int
    attention_pairs: float


class Version:
    """Groups that began under these weights and are still being generated."""

    unfinished: int
    unfinished_kept: int


class Step:
    """A step ends when the trainer is free again, after the push if one is due."""

    train_start_s: float
    train_end_s: float
    push_start_s: float  # The samplers' pause, or 0 for a step without a push.
    push_end_s: float
    samplers_idle_from_s: float  # Until that pause.
    end_s: float
    tokens: int
    truncated: int
    staleness_sum: int  # Over tokens.
    age_sum: int  # Over rollouts.
    max_staleness: int
    total_busy_s: float  # These four count from the start of the run.
    total_active_s: float
    total_filtered_tokens: int
    total_dropped_tokens: int


class Span:
    """One stay of a traced rollout in a batch."""

    rollout: int
    replica: int
    start_s: float
    end_s: float


class Entry:
    """Of a heap. The item breaks ties, so that every run takes the same course."""

    key: float
    item: int


class State(NamedTuple):
    rules: Rules
    watch: Watch
    costs: Costs
    workload: Workload
    runs: Sequence[Run]  # One row.
    replicas: Sequence[Replica]
    rollouts: Sequence[Rollout]  # This and the next are rings, indexed by number, a power of two long.
    groups: Sequence[Group]
    versions: Sequence[Version]
    steps: Sequence[Step]
    spans: Sequence[Span]
    batches: Sequence[Sequence[Entry]]  # A heap per replica, by the iteration at which a turn ends.
    parked: Sequence[Entry]  # A heap, by the time at which a wait ends.
    ready: Sequence[Entry]  # A heap of finished groups, oldest first.
    event_s: NDArray[np.float64]  # The agenda.
    earliest: NDArray[np.int64]


Record = TypeVar("Record")


def table(record: type[Record], rows: int) -> Sequence[Record]:
    return cast(Sequence[Record], np.zeros(rows, np.dtype(list(record.__annotations__.items()), align=True)))


def columns(rows: Sequence[Record]) -> NDArray[np.void]:
    """The same table, for NumPy to read a column at a time."""
    return np.asarray(rows)


def new_state(rules: Rules, watch: Watch, costs: Costs, workload: Workload, slots: int, spans: int) -> State:
    """A cluster at time 0, with room for `slots` consecutive rollouts."""
    replicas = table(Replica, rules.replicas)
    columns(replicas)["index"] = np.arange(rules.replicas)
    for link in ("first_returned", "first_preempted"):
        columns(replicas)[link] = NONE
    group_slots = power_of_two(-(-slots // rules.group_size))
    batches = columns(table(Entry, rules.replicas * rules.max_concurrent)).reshape(rules.replicas, -1)
    owners = power_of_two(FIRST_REPLICA + rules.replicas)
    return State(
        rules,
        watch,
        costs,
        workload,
        runs=table(Run, 1),
        replicas=replicas,
        rollouts=table(Rollout, slots),
        groups=table(Group, group_slots),
        versions=table(Version, rules.steps + 1),
        steps=table(Step, rules.steps),
        spans=table(Span, spans),
        batches=cast(Sequence[Sequence[Entry]], batches),
        parked=table(Entry, slots if rules.turns > 1 else 1),
        ready=table(Entry, group_slots),
        event_s=np.full(owners, NEVER),
        earliest=np.concatenate([np.zeros(owners, np.int64), np.arange(owners)]),
    )


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
