"""The software that runs the job."""

from functools import partial

from ...catalogue.frameworks import FRAMEWORKS
from .agents import AgentKnobs
from .declaration import RunKnob

stack = partial(RunKnob, "Stack")


class StackKnobs(AgentKnobs):
    framework: str = stack(
        "Framework",
        "Selects that framework's schedule, usual engine and measured overhead; slime is Miles.",
        choices={name: framework.label for name, framework in FRAMEWORKS.items()},
    ).field("generic")
    engine: str = stack(
        "Engine",
        "The samplers' inference engine.",
        choices={"vllm": "vLLM", "sglang": "SGLang", "trtllm": "TensorRT-LLM"},
        follows="the framework's usual one",
    ).field(lambda knobs: FRAMEWORKS[knobs["framework"]].engine)
