"""The engine's state: tables of plain records, which numba compiles to C structs.

A version of the weights is the number of trainer steps behind them, so step k trains version k.
Rollouts and groups are numbered in the order in which they start.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .inputs import Costs, Workload

NONE = -1
NEVER = np.inf
UNLIMITED = 2**60

ADMIT, DROP, QUEUE = range(3)
DRAIN, IN_FLIGHT, RECOMPUTE = range(3)
DEADLINE, OWN_BATCH, NOBODY = range(3)  # Which stragglers the trainer waits for under `admit`.
RUNNING, FINISHED, OUT_OF_SLOTS, OUT_OF_EVENTS, STALLED = range(5)
# Who owns an event. Replica r is FIRST_REPLICA + r, and at equal times the lower number goes first.
TRAINER, TOOLS, FIRST_REPLICA = range(3)
# What time is spent on, or lost to.
CAUSES = (
    "sampling",
    "training",
    "stragglers",
    "staleness_limit",
    "pushes",
    "tool_waits",
    "kv_cache",
    "overhead",
    "sandboxes",
    "scoring",
)
(
    SAMPLING,
    TRAINING,
    STRAGGLERS,
    STALENESS_LIMIT,
    WEIGHT_SYNC,
    TOOL_WAITS,
    KV_CACHE,
    OVERHEAD,
    SANDBOXES,
    SCORING,
) = range(len(CAUSES))
# How a rollout's stay in a batch ends.
ENDINGS = ("finished", "tool_wait", "preempted", "unfinished", "timed_out")
COMPLETED, PARKED, PREEMPTED, CUT_OFF, TIMED_OUT = range(len(ENDINGS))
# What becomes of a whole group.
FATES = ("trained", "dropped", "filtered")
TRAINED, DROPPED, FILTERED = range(len(FATES))
LENGTH_BINS = 32


class Rules(NamedTuple):
    steps: int
    batch_groups: int
    group_size: int
    oversampling_permille: int  # A whole number, so that counts of kept groups are exact.
    horizon_tokens: int
    prompt_tokens: int
    own_prompt_tokens: int  # A rollout's part of the prompt's prefill and cache, which its group may share.
    turns: int
    tool_tokens: int  # After each wait.
    sandboxes: int
    timeout_s: float
    reward_s: float
    replicas: int
    max_concurrent: int
    kv_capacity_tokens: int
    headroom_tokens: int
    colocated: bool
    off_policy: int
    staleness_rule: int
    sync_interval: int
    sync_mode: int
    waits_for: int = DEADLINE


class Watch(NamedTuple):
    """What the engine does for the sake of its caller, with no effect on the schedule."""

    trace_from_step: int
    trace_to_step: int
    trace_stride: int  # Every so-manyth rollout goes into the trace.
    tally_from_step: int  # Lengths are counted by their fate, unless the rule drops nothing.
    tally_to_step: int
    bin_tokens: int
    spare_events: float  # The run is given up once it is this far beyond its allowance.
    events_per_step: float


class Run:
    status: int
    now_s: float
    events: int
    step: int  # Steps that the trainer has begun.
    steps_closed: int
    trainer_free_s: float
    activity: int  # The trainer's, as a cause. SAMPLING is a wait for a batch.
    booked_s: float
    sync_due: bool
    version: int  # The newest that was synced.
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
    fates: int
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
    sandboxes: int  # Its part of the pool, which limits its load.
    cached: int  # Rollouts that hold KV.
    running: int  # Those of them in the batch.
    cached_tokens: int
    running_tokens: int
    first_returned: int  # A queue of rollouts that are back from a wait.
    last_returned: int
    queued: int  # A queue of those that wait for room, having been preempted or evicted.
    first_queued: int
    last_queued: int
    first_idle: int  # A list of those that hold KV outside the batch, by when they left it.
    last_idle: int
    segment_iterations: int  # A segment is a prefill, then iterations with a fixed batch.
    decode_start_s: float
    booked_s: float  # This and the rest are for the ledger.
    rebuilt_s: float  # When its cache is whole again after a weight sync.
    refilled_s: float  # When it has prefilled again those that were queued.
    paused: bool
    filled: int  # Its load when it last started a rollout.
    unstarted: int  # Rollouts that it may start, and has no room or sandbox for.
    peak_cached_tokens: int  # In the open step.


class Rollout:
    number: int
    group: int
    replica: int
    length_tokens: int  # 0 marks a free slot.
    turn: int
    first_version: int
    tokens: int  # This and the next are less their replica's counters while the rollout is in the batch.
    version_sum: int
    tool_tokens: int
    joined_s: float
    deadline_s: float
    evicted: bool
    evictions: int
    next: int
    idle_before: int
    idle_after: int


class Group:
    in_use: bool
    kept: bool  # False if dynamic sampling will filter it out.
    traced: bool
    version: int  # Of its oldest token.
    unfinished: int
    truncated: int
    timed_out: int
    waits: int
    evictions: int
    tokens: int
    version_sum: int
    first_version_sum: int
    tool_tokens: int
    attention_pairs: float


class Version:
    """Groups that began under these weights and are still being generated."""

    unfinished: int
    unfinished_kept: int


class Step:
    """A step ends when the trainer is free again, after the weight sync if one is due."""

    scoring_start_s: float
    train_start_s: float
    train_end_s: float
    overhead_end_s: float
    sync_start_s: float  # The samplers' pause, or 0 for a step without a weight sync.
    sync_end_s: float
    samplers_idle_from_s: float  # Until that pause.
    end_s: float
    tokens: int
    truncated: int
    timed_out: int
    waits: int
    evictions: int
    staleness_sum: int  # Over tokens.
    age_sum: int  # Over rollouts.
    max_staleness: int
    peak_cached_tokens: int  # On any replica.
    total_active_s: float  # This and the rest count from the start of the run.
    total_iterations: int
    total_generated_tokens: int
    total_filtered_tokens: int
    total_dropped_tokens: int


class Span:
    """One stay of a traced rollout in a batch."""

    rollout: int
    replica: int
    start_s: float
    end_s: float
    ending: int
    length_tokens: int
    first_version: int
    evictions: int  # So far.


class Fate:
    """Of a group with a traced rollout."""

    group: int
    fate: int
    step: int


class Entry:
    """Of a heap. The item breaks ties, so that every run takes the same course."""

    key: float
    item: int


class Ledger(NamedTuple):
    """Seconds by cause. The samplers' are those of the mean replica, apart by whether it is idle (0) or busy (1)."""

    trainer_s: NDArray[np.float64]  # [step, cause]
    sampler_s: NDArray[np.float64]  # [step, busy, cause]
    open_s: NDArray[np.float64]  # [busy, cause], over all replicas, since the trainer's activity changed.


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
    ledger: Ledger
    spans: Sequence[Span]
    fates: Sequence[Fate]
    lengths: NDArray[np.int64]  # A ring like `rollouts`, but long enough for every group in `groups`.
    length_counts: NDArray[np.int64]  # [TRAINED or DROPPED, bin]
    batches: Sequence[Sequence[Entry]]  # A heap per replica, by the iteration at which a turn ends.
    parked: Sequence[Entry]  # A heap, by the time at which a wait ends.
    ready: Sequence[Entry]  # A heap of finished groups, oldest first.
    event_s: NDArray[np.float64]  # The agenda.
    earliest: NDArray[np.int64]


Record = TypeVar("Record")


def table(record: type[Record], rows: int) -> Sequence[Record]:
    return cast(Sequence[Record], np.zeros(rows, _dtype(cast(type, record))))


@cache
def _dtype(record: type) -> np.dtype[np.void]:
    return np.dtype(list(record.__annotations__.items()), align=True)


def columns(rows: Sequence[Record]) -> NDArray[np.void]:
    """The same table, for NumPy to read a column at a time."""
    return np.asarray(rows)


def new_state(rules: Rules, watch: Watch, costs: Costs, workload: Workload, slots: int, spans: int) -> State:
    """A cluster at time 0, with room for `slots` consecutive rollouts."""
    replicas = table(Replica, rules.replicas)
    columns(replicas)["index"] = np.arange(rules.replicas)
    columns(replicas)["sandboxes"] = (rules.sandboxes + np.arange(rules.replicas)[::-1]) // rules.replicas
    for link in ("first_returned", "first_idle", "last_idle"):
        columns(replicas)[link] = NONE
    group_slots = power_of_two(-(-slots // rules.group_size))
    batches = columns(table(Entry, rules.replicas * rules.max_concurrent)).reshape(rules.replicas, -1)
    owners = power_of_two(FIRST_REPLICA + rules.replicas)
    keeps_all = rules.staleness_rule == ADMIT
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
        ledger=Ledger(
            trainer_s=np.zeros((rules.steps, len(CAUSES))),
            sampler_s=np.zeros((rules.steps, 2, len(CAUSES))),
            open_s=np.zeros((2, len(CAUSES))),
        ),
        spans=table(Span, spans),
        fates=table(Fate, spans),
        lengths=np.zeros(1 if keeps_all else power_of_two(group_slots * rules.group_size), np.int64),
        length_counts=np.zeros((2, LENGTH_BINS), np.int64),
        batches=cast(Sequence[Sequence[Entry]], batches),
        parked=table(Entry, slots if rules.turns > 1 else 1),
        ready=table(Entry, group_slots),
        event_s=np.full(owners, NEVER),
        earliest=np.concatenate([np.zeros(owners, np.int64), np.arange(owners)]),
    )


def power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()
