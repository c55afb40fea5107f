"""From a configuration to a framework's arguments, with what they leave out and what may go wrong."""

import shlex
from typing import TypedDict

from ..catalogue.formats import FORMATS
from ..config import Config
from ..config.conflicts import check_conflicts
from ..errors import InputError, closest, quote
from ..throughput.replica import describe_replica
from ..throughput.shortage import find_shortage
from .common.draft import Draft, Exporter
from .known import EXPORTERS

MAX_PATH_CHARACTERS = 4096


class Export(TypedDict):
    arguments: list[str]  # As a program receives them, without a shell's quotes.
    environment: dict[str, str]
    unsupported: list[str]
    warnings: list[str]
    reasons: dict[str, str]  # For each unsupported knob.
    program: list[str]
    command: str  # All of it, quoted for a POSIX shell.
    framework: str
    repository: str
    commit: str


def export(config: Config, framework: str, model_path: str | None = None) -> Export:
    """`model_path` stands in for the model's name on the Hugging Face Hub."""
    target = _find(framework)
    check_conflicts(config.replace(steps=1))  # A run too long to simulate can still be exported.
    draft = Draft(config, _checked_path(model_path))
    target.fill(draft)
    reasons = draft.unsupported()
    return {
        "arguments": [word for line in draft.lines for word in line],
        "environment": draft.environment,
        "unsupported": list(reasons),
        "warnings": [*draft.warnings, *_about_the_cluster(draft), *_about_meanings(draft, reasons)],
        "reasons": reasons,
        "program": draft.program,
        "command": _command(draft, target, list(reasons)),
        "framework": target.label,
        "repository": target.repository,
        "commit": target.commit,
    }


def _find(name: object) -> Exporter:
    if isinstance(name, str) and name.lower() in EXPORTERS:
        return EXPORTERS[name.lower()]
    guess = closest(name, EXPORTERS) if isinstance(name, str) else None
    hint = f" Did you mean {guess}?" if guess else ""
    raise InputError(f"There is no framework {quote(name)}. Choose from {', '.join(EXPORTERS)}.{hint}")


def _checked_path(path: object) -> str | None:
    if path is None or path == "":
        return None
    if not isinstance(path, str) or len(path) > MAX_PATH_CHARACTERS or not path.isprintable():
        raise InputError(
            f"model_path can't be {quote(path)}. Give a path or a Hub name, as one line of text."
        )
    return f"./{path}" if path.startswith("-") else path  # Or it would be read as a flag.


def _command(draft: Draft, target: Exporter, unsupported: list[str]) -> str:
    comments = [
        f"# For {target.repository} at {target.commit}.",
        "# Add your recipe's data, reward and parallelism.",
    ]
    if unsupported:
        comments.append(f"# Not expressed: {', '.join(unsupported)}")
    variables = [f"export {name}={shlex.quote(value)}" for name, value in draft.environment.items()]
    call = " \\\n  ".join(shlex.join(line) for line in (draft.program, *draft.lines))
    return "\n".join([*comments, *variables, call])


def _about_the_cluster(draft: Draft) -> list[str]:
    config, layout, gpu = draft.config, draft.layout, draft.config.gpu_figures
    found = [
        f"{gpu.label} can't run {FORMATS[name].label}: halfbyte only emulates it there."
        for name in dict.fromkeys((config.rollout_format, config.train_format))
        if FORMATS[name].native_tflops(gpu) is None
    ]
    if shortage := find_shortage(config, layout.trainer):
        found.insert(0, shortage["reason"])
    found += describe_replica(config, layout.tp)
    if layout.idle_gpus:
        found.append(
            f"Replicas of {layout.tp} GPUs leave {layout.idle_gpus} over. Make sampler_tp divide the GPUs."
        )
    return [*found, *filter(None, [draft.nodes.warning])]


def _about_meanings(draft: Draft, unsupported: dict[str, str]) -> list[str]:
    """Where an argument has the knob's value, but not quite its meaning."""
    config, found = draft.config, []
    if config.prompt_tokens:
        found.append("prompt_tokens is a mean, but its argument is a cap: raise that to your longest prompt.")
    if config.turns > 1 and "turns" not in unsupported:
        found.append("turns is exported as a cap. The tools or the environment are yours to add.")
    if config.optimizer != "adam":
        found.append(
            f"learning_rate is on Adam's scale. Give {config.optimizer} the rate at which its steps are as large."
        )
    return found
