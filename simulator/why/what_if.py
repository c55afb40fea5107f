"""Runs with one kind of work made cheaper or dearer, which no knob can do."""

from ..config import Config
from ..throughput.engine.inputs import Costs
from ..throughput.layout import Layout
from ..throughput.timing import time_with_costs

# The fields of `Costs`, by the work that they time.
WORK = {
    "sampling": ("decode_s", "decode_s_per_pair", "prefill_s_per_token", "prefill_s_per_pair"),
    "training": ("train_fixed_s", "train_s_per_token", "train_s_per_pair"),
    "pushes": ("pack_s", "transfer_s", "unpack_s"),
    "overhead": ("overhead_s",),
}


def with_work(costs: Costs, work: str, source: Costs, factor: float = 1.0) -> Costs:
    """`costs`, but with this work taking `factor` times what it does in `source`."""
    return costs._replace(**{name: factor * getattr(source, name) for name in WORK[work]})


def throughput(config: Config, layout: Layout, costs: Costs) -> float:
    return time_with_costs(config, layout, costs).summary["tokens_per_s"]
