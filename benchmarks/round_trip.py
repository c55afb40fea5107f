"""Exports of seeded configurations, imported again."""

import random
from collections import Counter
from collections.abc import Iterator

from halfbyte.simulator import Config, InputError
from halfbyte.simulator.config import KNOBS
from halfbyte.simulator.config.conflicts import check_conflicts
from halfbyte.simulator.config.relevance import inactive_knobs
from halfbyte.simulator.frameworks import TABLES, export, import_launch
from halfbyte.simulator.frameworks.adjusting import adjust
from halfbyte.simulator.throughput.layout import plan_layout

COUNT = 500
MOVED_SHARE = 0.25
FORMATS = ("bf16", "fp8", "mxfp8", "nvfp4", "nvfp4_w4a16", "int4_w4a16")
# Short runs, since an export simulates two.
SIZES = {"steps": (4, 6), "batch_size": (6, 16, 30, 32), "group_size": (1, 4, 5, 8), "turns": (1, 3)}


def seeded_configs(count: int, seed: int = 0) -> Iterator[Config]:
    """Valid ones, each with about a quarter of its knobs moved."""
    draw = random.Random(seed)
    while count:
        knobs = {
            name: draw.choice(knob.values)
            for name, knob in KNOBS.items()
            if not knob.build and knob.values and draw.random() < MOVED_SHARE
        }
        if draw.random() < 0.5:
            knobs |= dict.fromkeys(("rollout_format", "train_format"), draw.choice(FORMATS))
        knobs |= {name: draw.choice(values) for name, values in SIZES.items()}
        try:
            config = Config(**knobs, bf16_layers=draw.choice(("", "", "1,11")))
            check_conflicts(config)
            plan_layout(config)
        except InputError:
            continue
        count -= 1
        yield config


def faults(config: Config, framework: str) -> list[str]:
    exported = export(config, framework)
    imported = import_launch(exported["command"], "run.sh")["config"]
    asked, run = exported["as_asked"]["config"], exported["as_exported"]["config"]
    returned = Config(**imported).model_dump()
    listed = {*exported["unsupported"], *(each["knob"] for each in exported["differences"])}
    supported = {
        *imported,
        *(knob for knob in KNOBS if knob not in listed and knob in config.model_fields_set),
    }
    unsaid = inactive_knobs(Config(**run))
    return [
        *(
            f"{knob} doesn't come back"
            for knob in supported
            if returned[knob] != run[knob] and knob not in unsaid
        ),
        *(f"{knob} differs in silence" for knob in KNOBS if asked[knob] != run[knob] and knob not in listed),
        *(f"it breaks a rule: {change.reason}" for change, _ in adjust(Config(**run))),
    ]


def figures() -> Iterator[tuple[str, str, str]]:
    for framework in TABLES:
        found = Counter[str]()
        for config in seeded_configs(COUNT):
            try:
                found.update(faults(config, framework) or ["passed"])
            except InputError as error:
                found[f"refused: {error}"] += 1
        yield f"Round trips through {framework}", str(dict(found)), f"{COUNT} passed"
