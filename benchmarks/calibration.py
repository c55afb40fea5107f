"""Checks of calibration on real models, from the profiles in simulator/data/measured/.

python -m benchmarks.calibration            # The recipe's parts, and the agreement between seeds.
python -m benchmarks.calibration PROFILE    # The recommended layers against the last ones, on new tokens.
"""

import argparse
import math
import time
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

from halfbyte.kernels.calibration.checkpoint import Checkpoint
from halfbyte.kernels.calibration.harness import Harness
from halfbyte.kernels.calibration.loading import Source
from halfbyte.kernels.calibration.mismatch import Mismatch
from halfbyte.kernels.calibration.plan import FLOOR, Comparison, whole
from halfbyte.kernels.calibration.precision import BF16
from halfbyte.kernels.calibration.prompts import PROMPTS, SYSTEM_MESSAGE, encode_prompt
from halfbyte.kernels.calibration.rollouts import Batch
from halfbyte.kernels.calibration.scoring import score_batch
from halfbyte.simulator import Profile, load_profile
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.profile.profile import Z_95
from halfbyte.simulator.profile.terms import as_measured, base_of
from halfbyte.simulator.result.calibrated import USUAL_BUDGET, best_layers
from halfbyte.simulator.tuning.pooling import read_members

RECIPE_PARTS = (
    "nvfp4.four_over_six.weights_kl",
    "nvfp4.four_over_six.activations_kl",
    "nvfp4.per_tensor.activations_kl",
    "nvfp4.per_tensor.both_sides_kl",
    "nvfp4.bf16_last_15.sampler_only_kl",
    "nvfp4.backward_bf16.error",
)
UNUSED_SEED = 1_000_003
COMPLETION_TOKENS = 32


def show_recipe() -> None:
    shipped = shipped_profile()
    for term in RECIPE_PARTS:
        ratio, factor = (
            as_measured(shipped, term, base_of(term)),
            math.exp(Z_95 * shipped.relative_error(term)),
        )
        assert ratio is not None
        print(f"{term}: {ratio.value:.3f} ({ratio.value / factor:.3f} to {ratio.value * factor:.3f})")


def show_agreement() -> None:
    """Two runs agree on a term if their ratios differ by less than the 95% interval of that difference."""
    for pair in combinations(read_members(), 2):
        if pair[0].source.model != pair[1].source.model:
            continue
        agreeing = []
        for term in (pair[0].relative_errors or {}).keys() & pair[1].terms.keys():
            first, second = (as_measured(each, term, base_of(term)) for each in pair)
            if first and second and first.value and second.value:
                margin = Z_95 * math.hypot(first.value * first.log_sd, second.value * second.log_sd)
                agreeing.append(abs(first.value - second.value) <= margin)
        print(f"{pair[0].source.model}: two runs agree on {sum(agreeing)} of {len(agreeing)} terms")


def plan_held_out(shares: list[float]) -> list[Comparison]:
    best, layers = best_layers(shares, USUAL_BUDGET), range(len(shares))
    print(f"Recommended: {best}")

    def sparing(spared: list[int] | range, term: str, base: str) -> Comparison:
        return Comparison(term, base, replace(whole("nvfp4"), layers=frozenset(layers) - set(spared)))

    return [
        Comparison(FLOOR, None, BF16),
        sparing([], "none", FLOOR),
        sparing(layers[-len(best) :], "last", "none"),
        sparing(best, "recommended", "last"),
    ]


def show_held_out_layers(profile: Profile) -> None:
    source, plan = Source(profile.source.model), plan_held_out((profile.layers or {})["nvfp4"])
    tokenizer = source.load_tokenizer()
    prompts = [encode_prompt(tokenizer, prompt, SYSTEM_MESSAGE) for prompt in PROMPTS]
    with TemporaryDirectory() as folder:
        harness = Harness(source.load_model({"": "cpu"}, Path(folder)))
        rollouts = harness.sample(Batch(prompts, [COMPLETION_TOKENS] * len(prompts)), UNUSED_SEED)
        tally = score_batch(harness, rollouts, plan, Checkpoint(Path(folder)), "walk", lambda layer: None)
    mismatch = Mismatch(plan, [tally])
    print({term: round(kl.value, 4) for term, kl in mismatch.estimates().items()})
    print("Recommended over last: {:.2f} ({:.2f} to {:.2f})".format(*mismatch.ratios["recommended"]))
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", nargs="?", type=Path)
    if path := parser.parse_args().profile:
        show_held_out_layers(load_profile(path))
    else:
        show_recipe()
        show_agreement()
