"""From the setting that was asked for to the nearest that a framework runs, one objection at a time."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from ..catalogue.formats import FORMATS
from ..config import KNOBS, Config
from ..config.groups.declaration import Fix
from ..config.groups.precision import SIDES
from ..config.relevance import inactive_knobs
from ..errors import InputError, spell
from ..throughput.layout import Layout, plan_layout
from ..throughput.replica import expert_ranks, sampling_gpus
from ..throughput.trainer.choice import LAYOUT_KNOBS
from .common import shared
from .common.reading import Key
from .common.table import File, Rule, Table, Values
from .importing import read_rows, start_reading
from .known import TABLES
from .launch.settings import Settings
from .shell.text import Place

MAX_CHANGES = 100
FP8_BLOCK = 128
# No framework has keys for these. Each is given with the value that turns it off.
RESEARCH_CORRECTIONS = {"rollout_correction": "none", "macro_block_scaling": False, "adaptive_noise": False}
# What a run is like, as against how it is set up. No argument says these.
DESCRIPTIVE = {
    **dict.fromkeys(("gpu", "custom_gpu"), "It is the cluster's, and no argument chooses it."),
    **dict.fromkeys(("custom_model", "start"), "It describes the checkpoint."),
    **dict.fromkeys(("checkpoint_s", "eval_s", "assume_bf16_holds"), "It describes your stack."),
    **dict.fromkeys(
        (
            *("mean_response_tokens", "length_spread", "length_growth", "response_lengths", "prompt_tokens"),
            *("turn_wait_s", "turn_wait_spread", "tool_tokens", "sandboxes", "rollout_timeout_s", "reward_s"),
        ),
        "It describes the task.",
    ),
}


class Change(NamedTuple):
    fix: Fix
    reason: str
    is_about_the_job: bool = False  # It is the same whatever search or Why might try.


Choose = Callable[[Config, list[Fix]], Fix]


def framework_fixes(config: Config) -> Fix:
    """What must change for `config.framework` to run this setting as it is simulated, on whole nodes."""
    return {name: value for change in _setup_changes(config) for name, value in change.fix.items()}


def first_objection(config: Config) -> str | None:
    """The reason for the first of `framework_fixes` that the user would notice."""
    changes = (change for change in _setup_changes(config) if not change.is_about_the_job)
    return next((f"Under {config.framework}: {change.reason}" for change in changes), None)


def _setup_changes(config: Config) -> Iterator[Change]:
    if config.framework in TABLES:
        for change, _ in adjust(config):
            if not change.is_about_the_job or change.fix.keys() <= set(LAYOUT_KNOBS):
                yield change
    elif config.framework != "generic":
        yield from _broken(CLUSTER_RULES, config, config, lambda _, fixes: fixes[0])


def any_framework_runs(config: Config) -> bool:
    """Whether some framework has keys for these formats and their corrections. It ignores all else."""
    inactive = inactive_knobs(config)
    in_use = {name for name, off in RESEARCH_CORRECTIONS.items() if getattr(config, name) != off}
    return in_use <= inactive.keys() and any(_keeps_formats(table, config) for table in TABLES.values())


def _keeps_formats(table: Table, config: Config) -> bool:
    # Colocated, since a split may leave no trainer.
    config = config.replace(trainer_backend="megatron", placement="colocated")
    back = read_back(table, config, only=SIDES)
    rules = (rule for rule in table.rules if rule.applies(config))
    fixes = [rule.fix(config) if callable(rule.fix) else rule.fix for rule in rules]
    is_refused = any(side in fix for fix in fixes for side in SIDES)
    return not is_refused and all(back.get(side) == getattr(config, side) for side in SIDES)


def adjust(config: Config, choose: Choose = lambda _, fixes: fixes[0]) -> Iterator[tuple[Change, Config]]:
    """Each change, with the configuration after it."""
    table = TABLES[config.framework]
    for _ in range(MAX_CHANGES):
        if not (change := next(_objections(table, config, choose), None)):
            return
        if change.fix.get("rollout_format", config.rollout_format) != config.rollout_format:
            # A replica's size was chosen for the other format's weights.
            change = change._replace(fix={"sampler_tp": None, **change.fix})
        config = config.replace(**change.fix)
        yield change, config
    raise InputError(
        f"No setting near this one starts in {table.label}. Change gpus, or leave the layout out."
    )


def write(table: Table, config: Config, checkpoint: str) -> Values:
    """`config` has its layout filled in."""
    values: dict[Key, Any] = {table.checkpoint: checkpoint}
    for row in table.rows:
        values |= row.write(config)
    return {key: value for key, value in values.items() if not (value is False and key.name.startswith("--"))}


def read_back(
    table: Table, config: Config, checkpoint: str | None = None, only: Collection[str] = KNOBS
) -> dict[str, Any]:
    """The knobs that the arguments state, without the detour through a script."""
    settings = Settings(recipe=table.program(config)[-1:])
    checkpoint = checkpoint or table.checkpoint_suffixes.get(config.rollout_format, "")
    for key, value in write(table, config, checkpoint).items():
        settings.put(key.name, value.name if isinstance(value, File) else value, Place("", 0))
    settings.environment = settings.entries
    model = {name: getattr(config, name) for name in ("model", "custom_model")}
    wanted = table._replace(rows=[row for row in table.rows if row.knob in only])
    stated, undecided = read_rows(wanted, start_reading(table, settings, model))
    return stated | {name: getattr(config, name) for name in undecided}


def described(table: Table) -> dict[str, str]:
    """The knobs that the arguments leave as they were asked for, and why."""
    has_turns = any(row.knob == "turns" for row in table.rows)
    return DESCRIPTIVE | ({} if has_turns else {"turns": "Your own generate function makes the turns."})


def _objections(table: Table, config: Config, choose: Choose) -> Iterator[Change]:
    """Only the first is sure to be valid, since each assumes that the earlier ones don't apply."""
    yield from _broken(CLUSTER_RULES, config, config, choose)
    try:
        layout = plan_layout(config)
    except InputError as error:
        if not error.fix:
            raise
        yield Change(error.fix, "The samplers don't fit otherwise.")
        return
    filled = config.replace(**layout.knobs)
    if not config.trainer_backend and table.backend not in (None, filled.trainer_backend):
        yield Change({"trainer_backend": table.backend}, "It is the trainer that it maintains.", True)
    yield from _broken(table.rules, filled, config, choose)
    yield from _lost(filled, config)
    yield from _broken(REPLICA_RULES, filled, config, choose)
    yield from _uneven_trainer(filled, config, layout)


def _broken(rules: Iterable[Rule], filled: Config, config: Config, choose: Choose) -> Iterator[Change]:
    for applies, reason, fix in rules:
        if applies(filled):
            found = fix(filled) if callable(fix) else fix
            chosen = choose(config, found) if isinstance(found, list) else found
            yield Change(chosen, reason, all(_is_free(config, name) for name in chosen))


def _is_free(config: Config, name: str) -> bool:
    return getattr(config, name) is None and name != "sampler_tp"


def _lost(filled: Config, config: Config) -> Iterator[Change]:
    for name, returned, reason in _lost_knobs(filled):
        is_about_the_job = _is_free(config, name) or not (KNOBS[name].search or KNOBS[name].why)
        yield Change({name: returned}, reason, is_about_the_job)


@lru_cache(maxsize=256)  # Many of a search's points are adjusted to the same setting.
def _lost_knobs(filled: Config) -> list[tuple[str, Any, str]]:
    """Those that don't come back from the arguments as they went in, with what does, and why."""
    table, lost = TABLES[filled.framework], []
    back, limits = read_back(table, filled), {row.knob: row.limit for row in table.rows}
    skipped = {"framework", "model", *described(table), *inactive_knobs(filled)}
    fields = Config.model_fields
    for name in (name for name in dict.fromkeys([*limits, *KNOBS]) if name not in skipped):
        value, field = getattr(filled, name), fields[name]
        returned = back.get(name, value if field.default_factory else field.default)
        if returned not in (value, None):
            lost.append((name, returned, limits.get(name) or f"No key is known for {name}={spell(value)}."))
    return lost


def _uneven_trainer(filled: Config, config: Config, layout: Layout) -> Iterator[Change]:
    gpus = layout.trainer_gpus
    degrees = {
        name: getattr(filled, name) for name in ("trainer_cp", "trainer_pp", "trainer_ep", "trainer_tp")
    }
    cp, pp, ep, tp = degrees.values()
    if unit := next((size for size in (cp * pp * tp, ep * pp) if gpus % size), None):
        # The largest degree gives way until the rest divide the GPUs.
        name = max(
            (name for name in degrees if gpus % degrees[name] or degrees[name] > 1),
            key=lambda n: (gpus % degrees[n] > 0, n != "trainer_tp", degrees[n]),
        )
        smaller = shared.equal_parts(degrees[name], degrees[name] - 1)
        reason = f"Parallel groups of {unit} don't divide the trainer's {gpus} GPUs."
        yield Change({name: smaller}, reason, _is_free(config, name))
    copies = gpus // (cp * pp * tp)
    if config.batch_size * config.group_size % (config.minibatches * copies):
        step = config.minibatches * copies // math.gcd(copies, config.group_size)
        reason = f"An update's completions must divide among the trainer's {copies} data-parallel ranks."
        yield Change({"batch_size": max(1, round(config.batch_size / step)) * step}, reason)


def _emulated(config: Config) -> dict[str, str]:
    rates = {side: FORMATS[getattr(config, side)].native_tflops(config.gpu_figures) for side in SIDES}
    return {side: "bf16" for side, rate in rates.items() if rate is None}


def _whole_nodes(config: Config) -> Fix:
    size = shared.node_gpus(config)
    return {"sampler_gpus": min(max(1, int(config.sampler_gpus / size + 0.5)) * size, config.gpus - size)}


def _fits_blocks(config: Config, tp: int) -> bool:
    """Block FP8 scales tiles of 128 x 128, which a GPU's part of an MLP must fill."""
    model = config.model_shape
    widths = [(model.dense_ffn, tp)]
    if model.experts:
        widths.append((model.experts.ffn, tp // expert_ranks(config, tp)))
    return config.rollout_format != "fp8" or all(width % (FP8_BLOCK * parts) == 0 for width, parts in widths)


def _suits(config: Config, tp: int) -> bool:
    node = shared.node_gpus(config)
    is_placed = sampling_gpus(config) % tp == 0 and (node % tp == 0 or tp % node == 0 or config.gpus == node)
    return is_placed and _fits_blocks(config, tp)


def _other_replica(config: Config) -> Fix:
    asked = config.sampler_tp or 1
    sizes = range(1, min(sampling_gpus(config), 128) + 1)
    for tp in sorted(sizes, key=lambda size: abs(math.log(size / asked))):
        spans = (config.sampler_ep > 1, config.model_shape.experts)
        for ep in dict.fromkeys(tp if each else 1 for each in spans):
            other = config.replace(sampler_tp=tp, sampler_ep=ep)
            with suppress(InputError):
                if _suits(other, tp) and plan_layout(other).tp == tp and expert_ranks(other, tp) == ep:
                    return {"sampler_tp": tp, "sampler_ep": ep}
    if not _fits_blocks(config, asked):
        return {"rollout_format": "bf16"}
    more = -sampling_gpus(config) % math.lcm(asked, shared.node_gpus(config))
    grown = ("gpus", "sampler_gpus") if config.placement == "split" else ("gpus",)
    return {name: getattr(config, name) + more for name in grown}


CLUSTER_RULES = [
    Rule(_emulated, "This GPU can't run that format.", _emulated),
    Rule(
        lambda c: (
            c.placement == "split" and c.gpus > shared.node_gpus(c) and c.sampler_gpus % shared.node_gpus(c)
        ),
        "Samplers and trainer each take whole nodes.",
        _whole_nodes,
    ),
]
REPLICA_RULES = [
    Rule(
        lambda c: not _suits(c, c.sampler_tp or 1) or c.sampler_ep != expert_ranks(c, c.sampler_tp or 1),
        "Replicas must divide the samplers, their nodes and the experts, and leave FP8 matrices in multiples of 128.",
        _other_replica,
    )
]
