"""The objective, and the checkpoint that it starts from. Neither search nor Why moves these."""

from functools import partial

from .declaration import RunKnob, When
from .stabilizers import StabilizerKnobs

algorithm = partial(RunKnob, "Algorithm", affects_timing=False)


class AlgorithmKnobs(StabilizerKnobs):
    loss: str = algorithm(
        "Loss",
        "Clipped is PPO, GRPO and DAPO; soft is a smooth gate, as in SAPO; unclipped is REINFORCE and RLOO. "
        "Few published runs compare them, so each one's effect on the risk is wide.",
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
        "Where the importance correction acts; the published runs can't tell which is safer, so its effect is wide.",
        choices={"token": "Token", "sequence": "Sequence"},
        inactive=[
            When(
                lambda config: config.importance_correction == "none",
                "There is no importance correction.",
                {"importance_correction": "truncated"},
            )
        ],
    ).field("token")
    kl_coef: float = algorithm(
        "KL penalty",
        "The penalty toward the reference model. We take it to help a little; the published runs don't show how much.",
        bounds=(0, 10),
        stops=(0, 1e-4, 1e-3, 0.01, 0.1),
    ).field(0.0)
    start: str = algorithm(
        "Start from",
        "The kind of checkpoint that RL starts from. Published base runs collapsed least, but the effect is wide.",
        choices={"unknown": "Unknown", "base": "Base", "instruct": "Instruct", "distilled": "Distilled"},
    ).field("unknown")
    assume_bf16_holds: bool = algorithm(
        "Assume BF16 holds",
        "Plain synchronous BF16 at the default rate is taken to hold on your stack, unless a run of yours collapsed.",
    ).field(True)
