"""A cluster small enough to work out on paper: a token takes 1 s, a trainer step 3 s and a push 1 s."""

import numpy as np
from hypothesis import strategies as st

from halfbyte.simulator.throughput.engine import run_engine
from halfbyte.simulator.throughput.engine.inputs import Costs, Workload
from halfbyte.simulator.throughput.engine.state import (
    ADMIT,
    DROP,
    FINISHED,
    IN_FLIGHT,
    QUEUE,
    UNLIMITED,
    Rules,
    Watch,
    columns,
)

RULES = Rules(
    steps=3,
    batch_groups=1,
    group_size=1,
    oversampling_permille=1000,
    horizon_tokens=100,
    prompt_tokens=0,
    own_prompt_tokens=0,
    turns=1,
    tool_tokens=0,
    sandboxes=UNLIMITED,
    timeout_s=np.inf,
    reward_s=0.0,
    replicas=1,
    max_concurrent=8,
    kv_capacity_tokens=10_000,
    headroom_tokens=1,
    colocated=False,
    off_policy=0,
    staleness_rule=ADMIT,
    sync_interval=1,
    sync_mode=IN_FLIGHT,
)
COSTS = Costs(np.ones(9), 0.0, 0.0, 0.0, 3.0, 0.0, 0.0, 0.0, 1.0, 0.0)
WATCH = Watch(
    0, 10**6, 1, tally_from_step=0, tally_to_step=10**6, bin_tokens=1, spare_events=1e7, events_per_step=0.0
)


def inputs(lengths, waits_s=(0.0,), **changes):
    """Rollouts take `lengths` in turn. The keywords are fields of Rules or of Costs."""
    changes.setdefault("own_prompt_tokens", changes.get("prompt_tokens", 0))
    rules = RULES._replace(**{name: value for name, value in changes.items() if name in Rules._fields})
    costs = COSTS._replace(**{name: value for name, value in changes.items() if name not in Rules._fields})
    return (
        rules,
        costs,
        Workload(np.ones(rules.steps + 1), np.array(lengths, float), np.array(waits_s, float)),
    )


def finished_state(rules, costs, workload, **watch):
    state = run_engine(rules, WATCH._replace(**watch), costs, workload)
    assert columns(state.runs)["status"][0] == FINISHED
    return state


def steps_of(lengths, **changes):
    steps = columns(finished_state(*inputs(lengths, **changes)).steps)
    return {name: steps[name].tolist() for name in steps.dtype.names}


@st.composite
def toy_clusters(draw):
    rule = draw(st.sampled_from([ADMIT, DROP, QUEUE]))
    off_policy = draw(st.integers(int(rule == QUEUE), 5))
    prompt_tokens = draw(st.integers(0, 10))
    return inputs(
        draw(st.lists(st.integers(1, 120), min_size=1, max_size=30)),
        waits_s=draw(st.lists(st.floats(0, 50), min_size=1, max_size=5)),
        steps=draw(st.integers(1, 12)),
        batch_groups=draw(st.integers(1, 4)),
        group_size=draw(st.integers(1, 4)),
        oversampling_permille=draw(st.sampled_from([1000, 1300, 3000])),
        prompt_tokens=prompt_tokens,
        turns=draw(st.integers(1, 4)),
        own_prompt_tokens=draw(st.integers(min(1, prompt_tokens), prompt_tokens)),
        tool_tokens=draw(st.integers(0, 10)),
        sandboxes=draw(st.sampled_from([UNLIMITED, 1, 7])),
        timeout_s=draw(st.sampled_from([np.inf, 5.0, 150.0])),
        reward_s=draw(st.sampled_from([0.0, 4.0])),
        replicas=draw(st.integers(1, 5)),
        max_concurrent=draw(st.integers(1, 8)),
        kv_capacity_tokens=prompt_tokens + draw(st.integers(130, 500)),
        colocated=draw(st.booleans()),
        off_policy=off_policy,
        staleness_rule=rule,
        sync_interval=draw(st.integers(1, 6 if rule == QUEUE else off_policy + 1)),
        sync_mode=draw(st.integers(0, 2)),
        train_fixed_s=draw(st.floats(0.1, 300)),
        overhead_s=draw(st.floats(0, 5)),
        pack_s=draw(st.floats(0, 5)),
        unpack_s=draw(st.floats(0, 20)),
        prefill_s_per_token=draw(st.floats(0, 1)),
    )
