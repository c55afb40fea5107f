"""Forecasts without the times around them, and profiles with other errors."""

from halfbyte.simulator import Config
from halfbyte.simulator.catalogue.formats import FORMATS
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.stability.forecast import Forecast
from halfbyte.simulator.stability.mismatch import find_lag


def forecast(profile=None, **knobs):
    config, profile = Config(**{"off_policy": 0} | knobs), profile or shipped_profile()
    return Forecast(config, profile, find_lag(config, profile.factors))


def scaled_profile(factor):
    """The shipped one, with every format's KL so many times as large."""
    shipped = shipped_profile()
    quantized = {*FORMATS, "kv_fp8"} - {"bf16", "fp16"}
    terms = {
        term: value * factor if term.partition(".")[0] in quantized and term.endswith("kl") else value
        for term, value in shipped.terms.items()
    }
    return shipped.model_copy(update={"terms": terms})
