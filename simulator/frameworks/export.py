"""From a configuration to a command that a framework starts, and the result that this command would have."""

import math
import re
from typing import Any, TypedDict

from ..catalogue.model_names import preset_for
from ..catalogue.models import HUB_NAMES
from ..config import KNOBS, Config
from ..config.conflicts import check_conflicts
from ..config.groups.declaration import Fix
from ..config.groups.precision import SIDES
from ..config.relevance import inactive_knobs
from ..errors import InputError, closest, quote, spell
from ..profile import Profile
from ..result.prediction import predict
from ..result.simulation import simulate
from ..result.words import spell_risk
from ..throughput.layout import plan_layout
from ..throughput.shortage import find_shortage
from .adjusting import adjust, described, read_back, write
from .common import shared
from .common.table import Table
from .importing import import_launch
from .known import TABLES
from .script import Launch, spell_out

MAX_PATH_CHARACTERS = 4096
PLACEHOLDER = "/path/to/model"
COMPARED_STEPS = 40  # Enough to tell schedules apart.
# Any other knob is off at its default. These mean something there too.
NEVER_OFF = ("gpu", "mean_response_tokens", "length_spread", "prompt_tokens", "turn_wait_s")
LEADING = ("model", *SIDES, "placement", "gpus", "sampler_gpus", "batch_size", "off_policy")


class Difference(TypedDict):
    knob: str
    asked: Any
    exported: Any
    reason: str


class Export(TypedDict):
    verdict: str  # What will run, beside what was asked for.
    differences: list[Difference]  # The weightiest first.
    as_asked: dict[str, Any]  # A result without `series`, like the next.
    as_exported: dict[str, Any]
    arguments: list[str]  # As a program receives them, without a shell's quotes.
    environment: dict[str, str]
    files: dict[str, str]  # That the arguments name, with their content.
    unsupported: list[str]
    warnings: list[str]  # The verdict leads them, if a knob differs.
    reasons: dict[str, str]  # For each unsupported knob.
    program: list[str]
    command: str  # All of it, quoted for a POSIX shell.
    framework: str
    repository: str
    commit: str


def export(
    config: Config,
    framework: str,
    model_path: str | None = None,
    profile: Profile | None = None,
    checkpoint: str | None = None,
) -> Export:
    """The model is `model_path`, or else an imported `checkpoint` that still suits, or its name on the Hub."""
    name, path = _find(framework), _checked_path(model_path)
    table = TABLES[name]
    check_conflicts(config.replace(steps=1))
    runnable, reasons = make_runnable(config, name, path, profile)
    path = path or _suitable(checkpoint, runnable)
    launch = write_launch(runnable, config, path)
    exported = read_launch(launch, runnable)
    as_asked, as_exported = _result(config, profile), _result(exported, profile)

    asked, run = as_asked["config"], as_exported["config"]
    inactive = inactive_knobs(exported)
    changed = sorted((knob for knob in KNOBS if asked[knob] != run[knob]), key=_weight)
    reasons = {knob: reasons.get(knob) or _follows(knob, inactive) for knob in changed}
    differences = [
        Difference(knob=knob, asked=asked[knob], exported=run[knob], reason=reasons[knob])
        for knob in changed
        if knob not in inactive
    ]
    reasons.pop("framework", None)
    reasons |= _not_expressed(table, config, exported, inactive, reasons)
    verdict = _verdict(table, differences, as_asked, as_exported)
    differs = any(each["knob"] != "framework" for each in differences)
    return {
        "verdict": verdict,
        "differences": differences,
        "as_asked": as_asked,
        "as_exported": as_exported,
        "arguments": launch.arguments,
        "environment": launch.environment,
        "files": launch.files,
        "unsupported": list(reasons),
        "warnings": [verdict] * differs + _warnings(table, exported, path, checkpoint),
        "reasons": reasons,
        "program": launch.program,
        "command": launch.command,
        "framework": table.label,
        "repository": table.repository,
        "commit": table.commit,
    }


def make_runnable(
    asked: Config, framework: str, path: str | None = None, profile: Profile | None = None
) -> tuple[Config, dict[str, str]]:
    """The nearest setting that starts, with its layout filled in, and why each knob had to move."""
    # Every knob is set as it was simulated, so that none follows a later change. These two are the stack's.
    usual = {"engine", "prefix_caching"} - asked.model_fields_set
    config = asked.replace(**dict(asked) | dict.fromkeys(usual) | {"framework": framework})
    own = f"{TABLES[framework].label}'s own defaults and overhead apply."
    reasons = {name: own for name, value in config if value != getattr(asked, name)}
    if (preset := path and preset_for(path)) and config.model not in (preset, "custom"):
        config, reasons["model"] = config.replace(model=preset), "The checkpoint is of this model."
    for change, adjusted in adjust(config, lambda start, fixes: _nearest(start, fixes, profile)):
        moved = [name for name, value in change.fix.items() if value not in (None, getattr(config, name))]
        reasons |= dict.fromkeys(moved, change.reason)
        config = adjusted
    return config.replace(**plan_layout(config).knobs), reasons


def write_launch(config: Config, asked: Config, path: str | None = None) -> Launch:
    table = TABLES[config.framework]
    name = HUB_NAMES.get(config.model, PLACEHOLDER)
    if suffix := table.checkpoint_suffixes.get(config.rollout_format):  # The user makes it, so it is local.
        name = f"{name}-{suffix}" if name == PLACEHOLDER else f"./{name.rpartition('/')[2]}-{suffix}"
    checkpoint = path or name
    unsaid = asked.model_fields_set & {*described(table), "oversampling"}
    if preset_for(checkpoint) != config.model:
        unsaid |= {"model"}
    if config.rollout_format != read_back(table, config, checkpoint)["rollout_format"] == "bf16":
        unsaid |= {"rollout_format"}
    annotation = config.model_dump(mode="json", include=unsaid, exclude_unset=True)
    return spell_out(table, table.program(config), write(table, config, checkpoint), annotation)


def read_launch(launch: Launch, config: Config) -> Config:
    """What the importer makes of it. `config` gives only what no argument says, or what can't matter."""
    kept = {*described(TABLES[config.framework]), *inactive_knobs(config)}
    imported = import_launch(launch.command, "the export.sh")["config"]
    return Config(**imported | {name: getattr(config, name) for name in kept - imported.keys()})


def _suitable(checkpoint: str | None, config: Config) -> str | None:
    """Not if it is of another model, is in another format, or has parts that only its script knew."""
    path = re.sub(r"^\$HOME/", "~/", checkpoint or "")
    words = re.split(r"[-_.]", path.upper().rstrip("/").rpartition("/")[2])
    named = {word for word in words if re.fullmatch(r"(MX|NV)?FP[48]|INT[48]", word)}
    needed = {TABLES[config.framework].checkpoint_suffixes.get(config.rollout_format)} - {None}
    is_same = preset_for(path) in (None, config.model) and named == needed
    return path if is_same and re.fullmatch(r"~?[\w./][\w./@+-]*", path) else None


def _nearest(config: Config, fixes: list[Fix], profile: Profile | None) -> Fix:
    def figures(candidate: Config) -> tuple[float, float]:
        summary = predict(candidate.replace(steps=min(config.steps, COMPARED_STEPS)), profile).summary
        return summary["tokens_per_s"], 1 + summary["mean_staleness"]

    def distance(fix: Fix) -> float:
        found = figures(config.replace(**fix))
        return sum(abs(math.log(one / other)) for one, other in zip(found, wanted, strict=True))

    try:
        wanted = figures(config)
        return min(fixes, key=distance)
    except InputError:
        return fixes[0]


def _result(config: Config, profile: Profile | None) -> dict[str, Any]:
    """A run too large to simulate can still be exported, and has no `summary`."""
    knobs = config.model_dump() | plan_layout(config).knobs
    try:
        result = simulate(config, profile)
    except InputError as error:
        return {"config": knobs, "summary": None, "warnings": [str(error)]}
    return {name: part for name, part in result.items() if name not in ("series", "timeline")}


def _weight(knob: str) -> int:
    return LEADING.index(knob) if knob in LEADING else len(LEADING) + (knob == "framework")


def _follows(knob: str, inactive: dict[str, Any]) -> str:
    if knob in inactive:
        return f"It has no effect here. {inactive[knob]['reason']}"
    return "It is chosen again for what will run."


def _not_expressed(
    table: Table, asked: Config, exported: Config, inactive: dict[str, Any], listed: dict[str, str]
) -> dict[str, str]:
    """Knobs that keep their value, though no argument carries it."""
    filtered = "The filter is on, and the task decides how many groups it discards."
    unsaid = described(table) | {"oversampling": filtered}
    stated, found = read_back(table, exported), {}
    for knob, field in Config.model_fields.items():
        is_moved = (
            knob in asked.model_fields_set if field.default_factory else getattr(asked, knob) != field.default
        )
        is_carried = knob in stated and knob not in unsaid and stated[knob] == getattr(asked, knob)
        if knob in inactive and is_moved and not is_carried:
            found[knob] = _follows(knob, inactive)
        elif knob in unsaid and knob not in inactive and (is_moved or knob in NEVER_OFF):
            found[knob] = unsaid[knob]
    return {knob: reason for knob, reason in found.items() if knob not in listed}


def _verdict(table: Table, differences: list[Difference], asked: dict[str, Any], run: dict[str, Any]) -> str:
    changes = [f"{d['knob']}={spell(d['exported'])}" for d in differences if d["knob"] != "framework"]
    more = f" and {len(changes) - 3} more" if len(changes) > 3 else ""
    words = (
        f"This is not the setting that you asked for: {table.label} gets {', '.join(changes[:3])}{more}."
        if changes
        else f"{table.label} runs this setting as you asked."
    )
    if run.get("wont_start") or run.get("alarms"):  # Either outranks the figures.
        return f"{run['verdict']} {words}" if changes else str(run["verdict"])
    if not (asked["summary"] and run["summary"]):
        return words
    speeds = [f"{result['summary']['tokens_per_s']:,.0f}" for result in (run, asked)]
    risks = [spell_risk(result["summary"]["collapse_risk"]) for result in (run, asked)]
    against = f", against {speeds[1]} and {risks[1]} as asked" if differences else ""
    return f"{words} Expect {speeds[0]} tokens/s and a collapse risk of {risks[0]}{against}."


def _warnings(table: Table, config: Config, path: str | None, checkpoint: str | None) -> list[str]:
    shortage = find_shortage(config, plan_layout(config).trainer)
    cap, node = shared.prompt_cap(config), shared.node_gpus(config)
    context = config.model_shape.max_context_tokens
    cases = {
        shortage["reason"] if shortage else "": shortage,
        f"Replace {PLACEHOLDER} with your checkpoint.": not path and config.model not in HUB_NAMES,
        f"Your checkpoint, {checkpoint}, is not in the command. Give one with --model-path.": (
            checkpoint and not path
        ),
        f"A prompt and its completion can reach {cap + config.horizon:,} tokens, past the model's context of "
        f"{context:,}. Extend the context, or lower horizon.": 0 < context < cap + config.horizon,
        f"{config.gpus} GPUs don't fill whole nodes of {config.gpu_figures.node_gpus}, so the node counts are of "
        f"blocks of {node}.": node < min(config.gpus, config.gpu_figures.node_gpus),
        **dict.fromkeys(table.notes(config), True),
        f"Prompts are capped at {cap:,} tokens. Raise that if your longest is longer.": True,
        "turns is exported as a cap. The tools or the environment are yours to add.": config.turns > 1
        and "turns" not in described(table),
        f"learning_rate is on Adam's scale. Give {config.optimizer} the rate at which its steps are as large.": (
            config.optimizer != "adam"
        ),
    }
    return [warning for warning, applies in cases.items() if applies]


def _find(name: object) -> str:
    if isinstance(name, str) and name.lower() in TABLES:
        return name.lower()
    guess = closest(name, TABLES) if isinstance(name, str) else None
    hint = " For slime, choose miles." if name == "slime" else f" Did you mean {guess}?" if guess else ""
    raise InputError(f"There is no framework {quote(name)}. Choose from {', '.join(TABLES)}.{hint}")


def _checked_path(path: object) -> str | None:
    if path is None or path == "":
        return None
    if not isinstance(path, str) or len(path) > MAX_PATH_CHARACTERS or not path.isprintable():
        raise InputError(
            f"model_path can't be {quote(path)}. Give a path or a Hub name, as one line of text."
        )
    return f"./{path}" if path.startswith("-") else path  # Or it would be read as a flag.
