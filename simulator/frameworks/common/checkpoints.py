"""Where the weights come from."""

from .draft import Draft

HUB_NAMES = {
    "qwen3-30b-a3b": "Qwen/Qwen3-30B-A3B",
    "qwen3-235b-a22b": "Qwen/Qwen3-235B-A22B",
    "glm-4.5-air": "zai-org/GLM-4.5-Air",
    "deepseek-v3": "deepseek-ai/DeepSeek-V3",
    "kimi-k2": "moonshotai/Kimi-K2-Instruct",
    "qwen3-32b": "Qwen/Qwen3-32B",
    "qwen3-8b": "Qwen/Qwen3-8B",
    "llama-3.1-8b": "meta-llama/Llama-3.1-8B",
    "qwen2.5-32b": "Qwen/Qwen2.5-32B",
    "qwen2.5-7b": "Qwen/Qwen2.5-7B",
    "qwen2.5-3b": "Qwen/Qwen2.5-3B",
    "qwen2.5-1.5b": "Qwen/Qwen2.5-1.5B",
}
PLACEHOLDER = "/path/to"


def checkpoint(draft: Draft) -> str:
    """The user's path, or else the preset's name on the Hugging Face Hub."""
    return (
        draft.model_path
        or HUB_NAMES.get(draft.config.model)
        or placeholder(draft, "model", "your checkpoint")
    )


def placeholder(draft: Draft, name: str, what: str) -> str:
    draft.warnings.append(f"Replace {PLACEHOLDER}/{name} with {what}.")
    return f"{PLACEHOLDER}/{name}"
