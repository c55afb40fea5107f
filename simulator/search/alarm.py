"""How near a setting comes to the user's logged run, if that raised an alarm. What was seen outranks the forecast."""

from ..result.prediction import Prediction, predict
from ..result.verdict import heed_alarms
from ..throughput.fitted_run import config_of, model_and_gpu

# A judgement, since no published run measures it: a setting that is only just safer is not worth a restart.
MOST_OF_ALARM = 0.5


def share_of_alarm(run: Prediction) -> float | None:
    """The share of its margin that a run uses up, over the logged run's in as many steps.

    It is at least 1 for the logged recipe itself, and None if no alarm was raised on this model.
    """
    config, profile = run.config, run.stability.profile
    if not (fitted := profile.fitted_run) or not fitted.alarms:
        return None
    logged = config_of(fitted)
    if model_and_gpu(logged)[0] != model_and_gpu(config)[0]:
        return None
    alarmed = predict(logged.replace(steps=config.steps), profile, budget_turns=0)
    share = run.stability.excess(0.5) / alarmed.stability.excess(0.5)
    return max(share, 1) if heed_alarms(config, profile)[0] else share
