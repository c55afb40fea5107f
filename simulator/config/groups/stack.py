"""The software that runs the job."""

from functools import partial

from .agents import AgentKnobs
from .declaration import RunKnob

stack = partial(RunKnob, "Stack")


class StackKnobs(AgentKnobs):
    framework: str = stack(
        "Framework",
        "Selects that framework's schedule, usual engine and measured overhead.",
        choices={
            "generic": "Generic",
            "verl": "verl",
            "nemo-rl": "NeMo RL",
            "miles": "Miles",
            "areal": "AReaL",
        },
    ).field("generic")
    engine: str = stack(
        "Engine",
        "The samplers' inference engine.",
        choices={"vllm": "vLLM", "sglang": "SGLang", "trtllm": "TensorRT-LLM"},
        follows="the framework's usual one",
    ).field(lambda knobs: "sglang" if knobs["framework"] in ("miles", "areal") else "vllm")
