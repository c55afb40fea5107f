"""The event engine. It never steps token by token: a run costs O(turns x log), whatever the horizon.

Start reading at `loop`, then `sampler` and `trainer`. docs/time.md states the rules.
"""

from ...pacing import checkpoint
from .inputs import Costs, Workload
from .loop import run_events
from .state import ADMIT, OUT_OF_SLOTS, RUNNING, Rules, State, Watch, columns, new_state, power_of_two

MAX_SLOTS = 2**20
MAX_SPANS = 2**15
EVENTS_PER_CHECKPOINT = 2**16  # Some milliseconds.


def run_engine(rules: Rules, watch: Watch, costs: Costs, workload: Workload) -> State:
    """Run with small rings, which stay in the CPU's cache, and start over with larger ones if they fill."""
    in_flight = most_decoding(rules)
    if rules.staleness_rule == ADMIT:
        # No replica exceeds its fair share, so a larger heap would only take memory.
        rules = rules._replace(max_concurrent=-(-in_flight // rules.replicas))
    slots = min(MAX_SLOTS, power_of_two(4 * in_flight))
    while True:
        state = new_state(rules, watch, costs, workload, slots, MAX_SPANS)
        status = RUNNING
        while status == RUNNING:
            checkpoint()
            status = columns(state.runs)["status"] = run_events(state, EVENTS_PER_CHECKPOINT)
        if status != OUT_OF_SLOTS or slots == MAX_SLOTS:
            return state
        slots = min(MAX_SLOTS, 4 * slots)


def most_decoding(rules: Rules) -> int:
    """An upper bound on the rollouts that decode at once."""
    batch_slots = rules.replicas * rules.max_concurrent
    if rules.staleness_rule != ADMIT:
        return batch_slots
    groups = -(-(rules.off_policy + 1) * rules.batch_groups * rules.oversampling_permille // 1000) + 1
    return min(batch_slots, groups * rules.group_size)
