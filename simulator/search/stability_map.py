"""Throughput and stability over a grid of two knobs."""

from collections.abc import Generator
from typing import Any

from ..config import Config
from ..config.relevance import inactive_knobs
from ..errors import InputError
from ..profile import Profile, shipped_profile
from ..throughput.layout import trainer_has_room
from .axes import PRECISION, Axis, make_axis
from .parallel import in_parallel
from .window import plan_window, predict_from_window

DEFAULT_AXES = ("off_policy", PRECISION)
# A cell with no more rollout turns than these is run in full, and a larger one for a window of about as many.
CELL_TURNS = 110_000
FIGURES = ("tokens_per_s", "step_time_s", "stability_margin", "collapse_risk", "final_reward")


def stream_map(
    config: Config, profile: Profile | None = None, x: str = DEFAULT_AXES[0], y: str = DEFAULT_AXES[1]
) -> Generator[dict[str, Any], None, None]:
    """First the axes, then each cell, row by row. It works only while it is read."""
    profile = profile or shipped_profile()
    config = config.with_local_gpu(profile)
    across, up = make_axis(x, config), make_axis(y, config)
    if shared := across["ticks"][0]["knobs"].keys() & up["ticks"][0]["knobs"].keys():
        raise InputError(f"Both axes would set {min(shared)}. Choose another knob for one of them.")
    configs = {
        (column, row): config.replace(**left["knobs"], **right["knobs"])
        for row, right in enumerate(up["ticks"])
        for column, left in enumerate(across["ticks"])
    }
    notes = [note for axis in (across, up) if (note := _why_flat(axis, list(configs.values())))]
    yield {"x": across, "y": up, "notes": notes}
    cells = in_parallel(lambda each: _cell(each, profile), configs.values())
    for (column, row), cell in zip(configs, cells, strict=True):
        yield {"column": column, "row": row, **cell}


def _why_flat(axis: Axis, configs: list[Config]) -> str | None:
    entries = [inactive_knobs(config).get(axis["name"]) for config in configs]
    return (
        f"{axis['label']} has no effect here. {entries[0]['reason']}" if entries[0] and all(entries) else None
    )


def _cell(config: Config, profile: Profile) -> dict[str, Any]:
    try:
        window = plan_window(config, CELL_TURNS)
        prediction = predict_from_window(config, profile, window)
    except InputError as error:
        return {"refusal": str(error)}
    return {name: prediction.summary[name] for name in FIGURES} | {
        "in_full": window.is_all_of(config),
        "trainer_fits": trainer_has_room(config, prediction.layout),
    }
