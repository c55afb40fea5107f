"""What the sources claim, beside what the model says. The published runs behind most claims are in its fit."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypedDict

from ..catalogue.cases import Case, shipped_cases
from ..config import Config
from ..errors import Changes
from ..factors.refit import refitted
from ..profile import Profile, shipped_profile
from ..profile.outcomes import KnownRun
from ..stability.forecast import Forecast
from ..stability.mismatch import find_lag
from ..throughput.timing import time_run
from .published import case_config

QUADS = "https://arxiv.org/abs/2607.15810"
HIF4 = "https://arxiv.org/abs/2607.26515"
MXFP4 = "https://arxiv.org/abs/2605.20402"
MILES = "https://www.lmsys.org/blog/2026-07-29-mxfp8-nvfp4-rl"
BITTER_LESSON = "https://humansand.ai/blog/nvfp4-rl"
REPLAY = "https://arxiv.org/abs/2510.11370"
PRECISION_RL = "https://github.com/sail-sg/Precision-RL"
AREAL = "https://github.com/inclusionAI/AReaL/blob/main/blog/AReaL_v0_3.md"
VCPO = "https://github.com/mit-han-lab/vcpo"
STALENESS = "https://arxiv.org/html/2607.01083v1"
# A ratio is reproduced if its logarithm is within this factor of the published one's, or it is this near.
EFFECT_FACTOR, NEAR = 1.5, 0.03


class Entry(TypedDict):
    claim: str
    source: str
    measure: str  # The ratio that is compared.
    published: float | None  # None where the source gives only its direction: above 1.
    ours: float
    status: str  # reproduced, not reproduced, or input: the model was built to say so.


class Cases:
    """The shipped cases by id, each as the model sees it for someone who knows how the rest of its study went."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.by_id = {case.id: case for case in shipped_cases() if not case.is_timed}

    def config(self, name: str, changes: Changes) -> Config:
        return case_config(self.by_id[name]).replace(**changes)

    def forecast(self, name: str, **changes: str | float) -> Forecast:
        config = self.config(name, dict(changes))
        others = [
            case for case in self.by_id.values() if case.study == self.by_id[name].study and case.id != name
        ]
        known = [_as_known(case) for case in others if case.has("collapsed") or case.has("score")]
        profile = self.profile.model_copy(update={"outcomes": known})
        return Forecast(config, profile, find_lag(config, profile.factors))

    def generation_s(self, name: str) -> float:
        return time_run(self.config(name, {"steps": 8}), self.profile.factors).summary["generation_s"]


def _as_known(case: Case) -> KnownRun:
    config = case_config(case)
    steps = int(case.value("collapse_step")) or config.steps
    return KnownRun(knobs=config.explicit, steps=steps, collapsed=bool(case.value("collapsed")))


Measure = Callable[[Cases], float]


class Claim(NamedTuple):
    claim: str
    source: str
    measure: str
    published: float | None
    compute: Measure
    is_input: bool = False


def _ratio(field: str, case: str, base: str | None = None, **changes: str | float) -> Measure:
    """A case with some changes, over another case or over itself without them."""
    return lambda cases: float(
        cases.forecast(case, **changes).summary[field] / cases.forecast(base or case).summary[field]
    )


def _activations_over_weights(cases: Cases) -> float:
    weighted_kl = cases.forecast("quads-nvfp4-naive").weighted_kl
    return weighted_kl["activations"] / weighted_kl["weights"]


def _delay(cases: Cases) -> float:
    """How much later the truncated run reaches half of the plain one's risk."""
    plain, truncated = cases.forecast("r3-sft-plain"), cases.forecast("r3-sft-truncated")
    steps = int(truncated.series["collapse_risk"].searchsorted(plain.risk / 2)) + 1
    return steps / (int(plain.series["collapse_risk"].searchsorted(plain.risk / 2)) + 1)


SCORE = "Final reward over BF16's"
# fmt: off
CLAIMS = [
    Claim("Activation error outweighs weight error", QUADS, "Their harm in an NVFP4 sampler", None,
          _activations_over_weights),
    Claim("Naive NVFP4 keeps 70% of its score", QUADS, SCORE, 0.70,
          _ratio("final_reward", "quads-nvfp4-naive", "quads-bf16")),
    Claim("QUADS recovers BF16's score", QUADS, SCORE, 0.996,
          _ratio("final_reward", "quads-nvfp4-full", "quads-bf16")),
    Claim("QUADS samples 16% faster than FP8", QUADS, "FP8's sampling time over its own", 1.16,
          lambda cases: cases.generation_s("quads-fp8") / cases.generation_s("quads-nvfp4-full")),
    Claim("A HiF4 sampler keeps 90% of its score", HIF4, SCORE, 0.90,
          _ratio("final_reward", "hif4-3b-hif4-rollout-only", "hif4-3b-bf16")),
    Claim("A HiF4 trainer loses under a point", HIF4, SCORE, 0.999,
          _ratio("final_reward", "hif4-3b-hif4-trainer-only", "hif4-3b-bf16")),
    Claim("The MXFP4 corrections recover BF16, dense", MXFP4, SCORE, 0.991,
          _ratio("final_reward", "mxfp4-dense-mbs-fallback-noise", "mxfp4-dense-bf16")),
    Claim("The MXFP4 corrections recover BF16, MoE", MXFP4, SCORE, 0.996,
          _ratio("final_reward", "mxfp4-moe-mbs-fallback-noise", "mxfp4-moe-bf16")),
    Claim("Per-token scales beat per-tensor ones", MILES, "Mismatch per tensor over per token", None,
          _ratio("mismatch", "miles-nvfp4-bf16-backward", activation_scale="per_tensor")),
    Claim("NVFP4 on both sides triples the gap", MILES, "Gap over BF16's", 2.96,
          _ratio("logprob_gap", "miles-nvfp4-bf16-backward", "miles-bf16")),
    Claim("The last 8 of 48 layers in BF16 cut the gap by 19%", MILES, "Gap over that with none", 0.81,
          _ratio("logprob_gap", "miles-last-layers-8", "miles-last-layers-0")),
    Claim("The backward mode leaves the gap alone", MILES, "Gap, dequantized over BF16", 1.0,
          _ratio("logprob_gap", "miles-nvfp4-dequantized-backward", "miles-nvfp4-bf16-backward"), is_input=True),
    Claim("The dequantized backward steadies NVFP4", BITTER_LESSON, "Risk without it over with it", None,
          _ratio("collapse_risk", "4-bitter-lesson-final-recipe", backward="bf16"), is_input=True),
    Claim("Routing replay halves KL", REPLAY, "KL with it over without", 0.49,
          _ratio("kl", "r3-kl-moe-replay", "r3-kl-moe")),
    Claim("Truncation delays a collapse from step 60 to 105", REPLAY, "Steps to the same risk", 1.75, _delay),
    Claim("FP16 lowers KL at least 14-fold", PRECISION_RL, "BF16's KL over FP16's", 14.0,
          _ratio("kl", "fp16-oat-bf16", "fp16-oat-fp16")),
    Claim("Under clipping, a lag of 16 costs 6 points", AREAL, "Final reward over that at no lag", 0.85,
          _ratio("final_reward", "areal-lag16-naive", "areal-lag0")),
    Claim("A lag of 10 raises KL eightfold", VCPO, "KL over that at no lag", 8.3,
          _ratio("kl", "vcpo-math-lag10", "vcpo-math-lag0")),
    Claim("Lag and learning rate act through their product", STALENESS, "KL at twice the rate", None,
          _ratio("kl", "vcpo-math-lag10", learning_rate=2e-6), is_input=True),
]
# fmt: on


def check_claims(profile: Profile) -> list[Entry]:
    cases = Cases(refitted(profile))
    return [_check(claim, claim.compute(cases)) for claim in CLAIMS]


@cache
def shipped_ledger() -> list[Entry]:
    return check_claims(shipped_profile())


def is_reproduced(published: float | None, ours: float) -> bool:
    if published is None:
        return ours > 1 + NEAR
    least, most = sorted(published**factor for factor in (1 / EFFECT_FACTOR, EFFECT_FACTOR))
    return least <= ours <= most or abs(ours - published) <= NEAR


def _check(claim: Claim, ours: float) -> Entry:
    status = "reproduced" if is_reproduced(claim.published, ours) else "not reproduced"
    return {
        "claim": claim.claim,
        "source": claim.source,
        "measure": claim.measure,
        "published": claim.published,
        "ours": ours,
        "status": "input" if claim.is_input else status,
    }
