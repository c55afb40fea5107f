"""Which preset a checkpoint's name means. A name is matched whole, never by likeness."""

import re

from .models import HUB_NAMES

# Other releases with a preset's layers and widths.
SAME_SHAPE = {
    "deepseek-v3": ("DeepSeek-R1", "DeepSeek-R1-Zero", "DeepSeek-V3.1", "DeepSeek-V3.1-Terminus"),
    "kimi-k2": ("Kimi-K2.5",),
    "glm-4.5": ("GLM-4.6", "GLM-4.7", "GLM-4.5-355B-A32B"),
    "glm-4.5-air": ("GLM-4.5-106B-A12B",),
    "llama-3.1-8b": ("Llama-3-8B", "DeepSeek-R1-Distill-Llama-8B"),
    "llama-3.1-70b": ("Llama-3-70B", "Llama-3.3-70B", "DeepSeek-R1-Distill-Llama-70B"),
    "qwen3-30b-a3b": ("Qwen3-Coder-30B-A3B",),
    "qwen3-8b": ("DeepSeek-R1-0528-Qwen3-8B",),
    "qwen2.5-72b": ("Qwen2-72B", "Qwen2.5-Math-72B"),
    "qwen2.5-32b": ("Qwen2.5-Coder-32B", "QwQ-32B", "DeepSeek-R1-Distill-Qwen-32B"),
    "qwen2.5-14b": ("Qwen2.5-Coder-14B", "DeepSeek-R1-Distill-Qwen-14B"),
    "qwen2.5-7b": ("Qwen2-7B", "Qwen2.5-Coder-7B", "Qwen2.5-Math-7B", "DeepSeek-R1-Distill-Qwen-7B"),
    "qwen2.5-3b": ("Qwen2.5-Coder-3B",),
    "qwen2.5-1.5b": (
        "Qwen2-1.5B",
        "Qwen2.5-Coder-1.5B",
        "Qwen2.5-Math-1.5B",
        "DeepSeek-R1-Distill-Qwen-1.5B",
    ),
    "qwen2.5-0.5b": ("Qwen2-0.5B", "Qwen2.5-Coder-0.5B"),
}
# What a name gains without a change of shape: the maker, a fine-tune, a number format, a conversion, a date.
DECORATION = re.compile(
    r"^(nvidia|meta)-|(-(instruct|base|chat|thinking|it|sft|preview|1m|hf|torch-dist|mcore|awq|gptq|dynamic"
    r"|(mx|nv)?fp\d+|bf16|int[48]|w\da\d+|0[1-9]\d\d|2\d[01]\d))+$"
)
# What lies below a model's own folder, in the Hub's cache or a run's checkpoints.
INNER_PATH = re.compile(
    r"(/(snapshots/[^/]+|(global_step|step|iter|checkpoint)[-_]\d+|actor|hf|huggingface|config\.json|))+$"
)
MAX_CHARACTERS = 500


def _key(name: str) -> str:
    """A dash counts only between digits, where it tells Qwen3-4B from a Qwen-34B."""
    folder = INNER_PATH.sub("", name.lower().replace("\\", "/")).rpartition("/")[2]
    words = re.sub(r"[-_\s]+", "-", folder.rpartition("--")[2])
    return re.sub(r"(?<!\d)-|-(?!\d)", "", DECORATION.sub("", words))


_PRESETS = {
    _key(name): preset
    for preset, hub_name in HUB_NAMES.items()
    for name in (preset, hub_name, *SAME_SHAPE.get(preset, ()))
}


def preset_for(name: str) -> str | None:
    """The preset with the shape of a Hub name, a checkpoint's path or a folder of the Hub's cache. Reads no file."""
    return _PRESETS.get(_key(name.strip())) if len(name) <= MAX_CHARACTERS else None
