"""An export in the making, which knows of every knob whether it was expressed."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...catalogue.models import HUB_NAMES
from ...config import Config
from ...config.relevance import inactive_knobs
from ...errors import Value, spell
from ...throughput.layout import plan_layout

# What a run is like, as against how it is set up.
DESCRIPTIVE = {
    "gpu": "It is the cluster's, and no argument chooses it.",
    "mean_response_tokens": "It describes the task.",
    "length_spread": "It describes the task.",
    "length_growth": "It describes the task.",
    "response_lengths": "It describes the task.",
    "turn_wait_s": "It describes the task.",
    "custom_gpu": "It is the cluster's, and no argument chooses it.",
    "custom_model": "The checkpoint sets the model's shape.",
}
# Any other knob is off at its default. These mean something there too, so they are listed unless inactive.
NEVER_OFF = (
    *("gpu", "mean_response_tokens", "length_spread", "turn_wait_s", "sync_mode"),
    *("quantized_layers", "quantize_on", "backward", "activation_scale"),
)
PLACEHOLDER = "/path/to"


class Block(NamedTuple):
    nodes: int
    gpus_per_node: int


class Nodes(NamedTuple):
    whole: Block
    trainer: Block
    samplers: Block  # Under `colocated`, both sides are the whole.
    warning: str | None


def plan_nodes(config: Config) -> Nodes:
    node_gpus = config.gpu_figures.node_gpus
    split = config.placement == "split"
    sides = (config.gpus - config.sampler_gpus, config.sampler_gpus) if split else (config.gpus, config.gpus)
    counts = (config.gpus, *sides)
    if config.gpus <= node_gpus:
        whole, trainer, samplers = (Block(1, count) for count in counts)
        return Nodes(whole, trainer, samplers, None)

    # Blocks of a size that divides a node can always be placed, which is not so for any other factor.
    size = math.gcd(node_gpus, *counts)
    whole, trainer, samplers = (Block(count // size, size) for count in counts)
    asked = f"{sides[0]} trainer and {sides[1]} sampler GPUs" if split else f"{config.gpus} GPUs"
    warning = (
        f"{asked} don't fill whole nodes of {node_gpus}, so the node counts are of blocks of {size}. "
        f"Your launcher must put several on a node, or make {'both' if split else 'it a'} "
        f"multiple{'s' if split else ''} of {node_gpus}."
    )
    return Nodes(whole, trainer, samplers, warning if size < node_gpus else None)


class Exporter(NamedTuple):
    label: str
    repository: str
    commit: str
    fill: Callable[["Draft"], None]


class Draft:
    def __init__(self, config: Config, model_path: str | None) -> None:
        self.config, self.model_path = config, model_path
        self.layout = plan_layout(config)
        self.nodes = plan_nodes(config)
        self.inactive = inactive_knobs(config)
        self.program: list[str] = []
        self.lines: list[list[str]] = []  # An argument, or a flag with its values.
        self.environment: dict[str, str] = {}
        self.warnings: list[str] = []
        self._expressed: set[str] = set()
        self._reasons: dict[str, str] = {}

    @property
    def bf16_last_layers(self) -> int:
        return round(self.config.bf16_last_fraction * self.config.model_shape.layers)

    def matters(self, knob: str) -> bool:
        """Whether the knob is on, and has an effect in this configuration."""
        return knob not in self.inactive and (knob in NEVER_OFF or self._is_moved(knob))

    def express(self, knobs: str) -> None:
        """These need no argument, or none beyond those given. Names are separated by spaces."""
        self._expressed.update(knobs.split())

    def add(self, knobs: str, *words: Value) -> None:
        self.express(knobs)
        self.lines.append([spell(word) for word in words])

    def override(self, knobs: str, key: str, value: Value) -> None:
        """As Hydra takes an argument."""
        self.add(knobs, f"{key}={spell(value)}")

    def set_variables(self, knobs: str, **variables: Value) -> None:
        self.express(knobs)
        self.environment |= {name: spell(value) for name, value in variables.items()}

    def lack(self, knobs: str, reason: str) -> None:
        """These are not expressed, or only in part, whatever arguments were given for them."""
        self._reasons |= dict.fromkeys(knobs.split(), reason)

    def needs_both_sides(self, *formats: str) -> None:
        """For formats that the framework has only as quantization-aware training."""
        for knob in ("rollout_format", "train_format"):
            if (
                getattr(self.config, knob) in formats
                and self.config.rollout_format != self.config.train_format
            ):
                self.lack(knob, "This format is known only with the sampler and the trainer both in it.")

    def minibatches_dividing(self, count: int, unit: str) -> int:
        """For a framework that takes a minibatch's size, and needs all of them equal."""
        asked = self.config.minibatches
        nearest = next(number for number in range(asked, 0, -1) if count % number == 0)
        if nearest != asked:
            self.lack(
                "minibatches", f"{asked} doesn't divide the {count:,} {unit}, so {nearest} is exported."
            )
        return nearest

    def warn(self, applies: object, warning: str) -> None:
        if applies:
            self.warnings.append(warning)

    def unsupported(self) -> dict[str, str]:
        """With reasons. A knob that no framework's code mentions lands here too, so none is silently lost."""
        found = {}
        for knob in Config.model_fields:
            if knob in self._reasons:
                found[knob] = self._reasons[knob]
            elif knob not in self._expressed and self.matters(knob):
                found[knob] = (
                    DESCRIPTIVE.get(knob)
                    or f"No key is known for {knob}={spell(getattr(self.config, knob))}."
                )
            elif knob not in self._expressed and self._is_moved(knob):
                found[knob] = f"It has no effect here. {self.inactive[knob]['reason']}"
        return found

    def _is_moved(self, knob: str) -> bool:
        field = Config.model_fields[knob]
        if field.default_factory:  # It follows others.
            return knob in self.config.model_fields_set
        return bool(getattr(self.config, knob) != field.default)


def checkpoint(draft: Draft) -> str:
    """The user's path, or else the preset's name on the Hugging Face Hub."""
    return (
        draft.model_path
        or HUB_NAMES.get(draft.config.model)
        or placeholder(draft, "model", "your checkpoint")
    )


def placeholder(draft: Draft, name: str, what: str) -> str:
    draft.warnings.append(f"Replace {PLACEHOLDER}/{name} with {what}.")
    return f"{PLACEHOLDER}/{name}"
