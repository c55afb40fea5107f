"""The objective, and the checkpoint that it starts from. Neither search nor Why moves these."""

from functools import partial

from .declaration import RunKnob
from .stabilizers import StabilizerKnobs

algorithm = partial(RunKnob, "Algorithm", affects_timing=False)


class AlgorithmKnobs(StabilizerKnobs):
    loss: str = algorithm(
        "Loss",
        "Clipped is PPO, GRPO and DAPO; soft is a smooth gate, as in SAPO; unclipped is REINFORCE and RLOO.",
        choices={
            "clipped": "Clipped",
            "gspo": "GSPO",
            "cispo": "CISPO",
            "soft": "Soft",
            "unclipped": "Unclipped",
        },
    ).field("clipped")
    ratio_level: str = algorithm(
        "Ratio level",
        "Where the importance correction acts.",
        choices={"token": "Token", "sequence": "Sequence"},
    ).field("token")
    kl_coef: float = algorithm(
        "KL penalty",
        "The penalty toward the reference model.",
        bounds=(0, 10),
        stops=(0, 1e-4, 1e-3, 0.01, 0.1),
    ).field(0.0)
    start: str = algorithm(
        "Start from",
        "The kind of checkpoint that RL starts from.",
        choices={"unknown": "Unknown", "base": "Base", "instruct": "Instruct", "distilled": "Distilled"},
    ).field("unknown")
    assume_bf16_holds: bool = algorithm(
        "Assume BF16 holds",
        "With no run of yours to go by, plain synchronous BF16 is taken to hold on your stack.",
    ).field(True)
