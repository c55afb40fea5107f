"""One setting's stability: its risk, its margin, and the curves of the runs at the ensemble's percentiles."""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..config import Config
from ..profile import Profile
from .constants import CONSTANTS, Constants
from .drift import COLLAPSE_DRIFT, DAMPING, TIPPING_DRIFT, critical_log_load, grow
from .ensemble import Ensemble
from .knowledge import baseline_exposure, find_ensemble
from .load import describe_exposure, pace, weigh_causes
from .mismatch import Lag, estimate_mismatch
from .reward import reward_curve

BAND = {"_low": 0.1, "": 0.5, "_high": 0.9}
MIRRORED = {"_low": "_high", "": "", "_high": "_low"}
MAX_DRIFT, MAX_KL = 100.0, 10.0  # Where the curves level off.

Curves = dict[str, NDArray[np.float64]]

_baseline_risk = lru_cache(maxsize=16)(Ensemble.risk)  # The settings of one workload share it.


class Forecast:
    """It needs only the lag, and works out nothing beyond the runs' loads until asked."""

    def __init__(self, config: Config, profile: Profile, lag: Lag, constants: Constants = CONSTANTS) -> None:
        self.config, self.profile, self.constants = config, profile, constants
        self.mismatch = estimate_mismatch(config, profile, lag, constants)
        self.exposure = describe_exposure(config, self.mismatch)
        self.ensemble = find_ensemble(config, profile, constants)
        self._times = pace(self.exposure, constants) * np.arange(1, config.steps + 1)
        self._loads = self.ensemble.loads(self.exposure)
        self.risk = float(self._loads.share_above(critical_log_load(self._times[-1])))

    @cached_property
    def weighted_kl(self) -> dict[str, float]:
        """By cause, in the steady state."""
        return {cause: float(kl) for cause, kl in weigh_causes(self.exposure, self.constants).items()}

    @cached_property
    def baseline_risk(self) -> float:
        exposure = baseline_exposure(self.config, self.profile, self.constants)
        return _baseline_risk(self.ensemble, exposure, self.config.steps)

    @cached_property
    def chances(self) -> NDArray[np.float64]:
        """The risk by stack. Two settings of one workload and profile share those, so these can be subtracted."""
        return self.ensemble.chances(self.exposure, self.config.steps)

    @cached_property
    def reward(self) -> NDArray[np.float64]:
        """Of the median run, by step."""
        return reward_curve(
            self.config, self.mismatch, self._loads.quantile(0.5), self._median_level, self.constants
        )

    @cached_property
    def summary(self) -> dict[str, Any]:
        kl, mismatch, excess = self.mismatch.steady_kl, sum(self.weighted_kl.values()), self.excess(0.5)
        tipped, collapsed = self._share_past(TIPPING_DRIFT), self._share_past(COLLAPSE_DRIFT)
        return {
            "logprob_gap": math.sqrt(kl / self.constants.mismatch.kl_per_squared_gap),
            "kl": kl,
            "mismatch": mismatch,
            "critical_mismatch": mismatch / excess,
            "stability_margin": 1 - excess,
            "collapse_risk": self.risk,
            "baseline_risk": self.baseline_risk,
            "added_risk": self.risk - self.baseline_risk,
            "tipping_risk": float(tipped[-1]),
            "tipping_step": _median_step(tipped),
            "collapse_step": _median_step(collapsed),
            "final_reward": float(self.reward[-1]),
        }

    @cached_property
    def series(self) -> Curves:
        by_step = self.exposure._replace(lag_steps=self.mismatch.lag.by_step)
        curves = {
            f"mismatch_{cause}": np.full(self.config.steps, kl)
            for cause, kl in weigh_causes(by_step, self.constants).items()
        }
        for edge, share in BAND.items():
            log_load = self._loads.quantile(share)
            level = grow(log_load, self._times) if edge else self._median_level
            drift = np.expm1(np.minimum(level, math.log1p(MAX_DRIFT)))
            luck = self.constants.reward.speed_band ** np.sign(0.5 - share)
            curves |= {
                f"drift{edge}": drift,
                # The gap grows with 1 + drift, and KL as its square.
                f"kl{edge}": np.minimum(
                    self.mismatch.kl * (1 + drift) ** 2, np.maximum(self.mismatch.kl, MAX_KL)
                ),
                f"reward{MIRRORED[edge]}": reward_curve(
                    self.config, self.mismatch, log_load, level, self.constants, luck
                ),
            }
        return curves | {"collapse_risk": self._share_past(COLLAPSE_DRIFT)}

    @property
    def ranges(self) -> dict[str, list[float]]:
        """Each holds 80%: of the runs, or for the risk, of the stacks and constants that remain possible."""
        low, high = BAND["_low"], BAND["_high"]
        least, most = np.quantile(self.chances, [low, high]).tolist()
        return {
            "collapse_risk": [min(least, self.risk), max(most, self.risk)],
            "stability_margin": [1 - self.excess(high), 1 - self.excess(low)],
            "final_reward": [float(self.series[name][-1]) for name in ("reward_low", "reward_high")],
        }

    @cached_property
    def _median_level(self) -> NDArray[np.float64]:
        return grow(self._loads.quantile(0.5), self._times)

    def excess(self, share: float) -> float:
        """The mismatch, over the one that collapses the run at this percentile just at its end."""
        log_load = self._loads.quantile(share)
        undamped_time = self._times[-1] * math.exp(DAMPING * log_load)
        return math.exp(log_load - critical_log_load(undamped_time, damping=DAMPING))

    def _share_past(self, drift: float) -> NDArray[np.float64]:
        return np.asarray(self._loads.share_above(critical_log_load(self._times, drift)))


def _median_step(share_by_step: NDArray[np.float64]) -> int | None:
    return int(np.argmax(share_by_step >= 0.5)) + 1 if share_by_step[-1] >= 0.5 else None
