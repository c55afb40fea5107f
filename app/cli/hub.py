"""A model's shape by its name on the Hugging Face Hub. Only the command line asks: a route or a link never does."""

import os
import re
from pathlib import Path

from halfbyte.simulator import InputError, load_model
from halfbyte.simulator.catalogue.model_names import preset_for
from halfbyte.simulator.catalogue.models import MODELS
from halfbyte.simulator.config.custom.model import CustomModel
from halfbyte.simulator.errors import closest, quote
from halfbyte.simulator.parsing.knobs import LEFT_OUT, MAX_NAME_CHARACTERS

HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)


def is_hub_name(name: object) -> bool:
    """Of a model that is no preset. A word without a maker that is close to a preset is taken for a slip."""
    if not isinstance(name, str) or not HUB_NAME.fullmatch(name) or name.lower() in ("custom", *LEFT_OUT):
        return False
    return not preset_for(name) and ("/" in name or not closest(name, MODELS))


def hub_model(name: str) -> CustomModel:
    folder = _cache() / f"models--{name.replace('/', '--')}"
    is_cached = any(folder.glob("snapshots/*/config.json")) and (folder / "refs" / "main").is_file()
    model = load_model(folder if is_cached else _download(name))
    return model.model_copy(update={"name": name.rpartition("/")[2][:MAX_NAME_CHARACTERS]})


def _cache() -> Path:
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    return Path(os.environ.get("HF_HUB_CACHE") or Path(home, "hub")).expanduser()


def _download(name: str) -> str:
    try:
        from huggingface_hub import hf_hub_download  # Optional, and slow to import.
    except ImportError:
        raise _refusal(name, "fetching it needs `pip install huggingface_hub`") from None
    try:
        return str(hf_hub_download(name, "config.json"))
    except Exception as error:  # The client and its HTTP library each have exception types of their own.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise _refusal(
            name, f"the Hub didn't give it ({cause}). A gated model needs `hf auth login`"
        ) from None


def _refusal(name: str, cause: str) -> InputError:
    return InputError(
        f"model {quote(name)} is no preset, no folder and not in the Hugging Face cache, and {cause}. "
        f"Or give the path of its config.json, or choose from {', '.join(MODELS)}.",
        knob="model",
    )
