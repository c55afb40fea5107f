"""The models on offer. docs/accuracy.md gives the sources."""

from functools import partial

from .shape import (
    Experts,
    Latent,
    Matrices,
    Model,
    Pooling,
    Recurrence,
    Sparse,
    Window,
    delta_net,
    kimi_delta,
    mamba2,
)

__all__ = ["HUB_NAMES", "MODELS", "Matrices", "Model"]

K = 1024
qwen3 = partial(Model, vocabulary=151_936, max_context_tokens=40 * K)
qwen2 = partial(Model, vocabulary=152_064, max_context_tokens=32 * K)
small_qwen2 = partial(qwen2, vocabulary=151_936, tied_embeddings=True)
qwen3_5 = partial(Model, vocabulary=248_320, head_dim=256, gated_attention=True, max_context_tokens=256 * K)
llama3 = partial(Model, vocabulary=128_256, max_context_tokens=128 * K)
glm4 = partial(Model, vocabulary=151_552, max_context_tokens=128 * K)
gpt_oss = partial(Model, vocabulary=201_088, head_dim=64, max_context_tokens=128 * K)
nemotron3 = partial(Model, vocabulary=131_072, mlp_matrices=2, max_context_tokens=256 * K)


def _qwen_delta(layers: int, value_heads: int) -> Recurrence:
    return delta_net(layers, 16, value_heads, key_dim=128, value_dim=128, kernel=4)


def _nemotron_mamba(layers: int, heads: int) -> Recurrence:
    return mamba2(layers, heads, dim=64, state_dim=128, groups=8, kernel=4)


# By Hub name. After the label come layers, hidden size, heads, KV heads and the dense MLP's width.
# fmt: off
_PRESETS = {
    "Qwen/Qwen3-30B-A3B": qwen3("Qwen3-30B-A3B", 48, 2048, 32, 4, 0, experts=Experts(128, 8, 0, 768)),
    "Qwen/Qwen3-235B-A22B": qwen3("Qwen3-235B-A22B", 94, 4096, 64, 4, 0, experts=Experts(128, 8, 0, 1536)),
    "Qwen/Qwen3-32B": qwen3("Qwen3-32B", 64, 5120, 64, 8, 25_600),
    "Qwen/Qwen3-14B": qwen3("Qwen3-14B", 40, 5120, 40, 8, 17_408),
    "Qwen/Qwen3-8B": qwen3("Qwen3-8B", 36, 4096, 32, 8, 12_288),
    "Qwen/Qwen3-4B": qwen3("Qwen3-4B", 36, 2560, 32, 8, 9728, tied_embeddings=True),
    "Qwen/Qwen3-1.7B": qwen3("Qwen3-1.7B", 28, 2048, 16, 8, 6144, tied_embeddings=True),
    "Qwen/Qwen3-0.6B": qwen3("Qwen3-0.6B", 28, 1024, 16, 8, 3072, tied_embeddings=True),
    "Qwen/Qwen3-Next-80B-A3B-Instruct": qwen3_5(
        "Qwen3-Next-80B-A3B", 48, 2048, 16, 2, 0, vocabulary=151_936,
        experts=Experts(512, 10, 1, 512), recurrence=_qwen_delta(36, 32),
    ),
    "Qwen/Qwen3.5-35B-A3B": qwen3_5(
        "Qwen3.5-35B-A3B", 40, 2048, 16, 2, 0, experts=Experts(256, 8, 1, 512), recurrence=_qwen_delta(30, 32),
    ),
    "Qwen/Qwen3.5-27B": qwen3_5("Qwen3.5-27B", 64, 5120, 24, 4, 17_408, recurrence=_qwen_delta(48, 48)),
    "Qwen/Qwen3.5-9B": qwen3_5("Qwen3.5-9B", 32, 4096, 16, 4, 12_288, recurrence=_qwen_delta(24, 32)),
    "Qwen/Qwen2.5-72B": qwen2("Qwen2.5-72B", 80, 8192, 64, 8, 29_568),
    "Qwen/Qwen2.5-32B": qwen2("Qwen2.5-32B", 64, 5120, 40, 8, 27_648),
    "Qwen/Qwen2.5-14B": qwen2("Qwen2.5-14B", 48, 5120, 40, 8, 13_824),
    "Qwen/Qwen2.5-7B": qwen2("Qwen2.5-7B", 28, 3584, 28, 4, 18_944),
    "Qwen/Qwen2.5-3B": small_qwen2("Qwen2.5-3B", 36, 2048, 16, 2, 11_008),
    "Qwen/Qwen2.5-1.5B": small_qwen2("Qwen2.5-1.5B", 28, 1536, 12, 2, 8960),
    "Qwen/Qwen2.5-0.5B": small_qwen2("Qwen2.5-0.5B", 24, 896, 14, 2, 4864, head_dim=64),
    "meta-llama/Llama-4-Maverick-17B-128E-Instruct": Model(
        "Llama-4-Maverick", 48, 5120, 40, 8, 16_384, 202_048, Experts(128, 1, 1, 8192, 24),
        window=Window(36, 8192), max_context_tokens=K * K,
    ),
    "meta-llama/Llama-3.1-70B": llama3("Llama-3.1-70B", 80, 8192, 64, 8, 28_672),
    "meta-llama/Llama-3.1-8B": llama3("Llama-3.1-8B", 32, 4096, 32, 8, 14_336),
    "meta-llama/Llama-3.2-3B": llama3("Llama-3.2-3B", 28, 3072, 24, 8, 8192, tied_embeddings=True),
    "meta-llama/Llama-3.2-1B": llama3("Llama-3.2-1B", 16, 2048, 32, 8, 8192, tied_embeddings=True, head_dim=64),
    "deepseek-ai/DeepSeek-V4-Flash": Model(
        "DeepSeek-V4-Flash", 43, 4096, 64, 1, 0, 129_280, Experts(256, 6, 1, 2048), head_dim=512,
        window=Window(43, 128), sparse=Sparse(512, 64, 128), pooling=Pooling(21, 4, 20, 128, 1024, 8, 1024),
        max_context_tokens=K * K,
    ),
    "deepseek-ai/DeepSeek-V3": Model(
        "DeepSeek-V3", 61, 7168, 128, 1, 18_432, 129_280, Experts(256, 8, 1, 2048, 3), Latent(),
        max_context_tokens=160 * K,
    ),
    "moonshotai/Kimi-K3": Model(
        "Kimi-K3", 93, 7168, 96, 1, 33_792, 163_840, Experts(896, 16, 2, 3072, 1, hidden=3584), Latent(),
        gated_attention=True, recurrence=kimi_delta(69, 7168, 96, 128, 4, full_gate=True), max_context_tokens=K * K,
    ),
    "moonshotai/Kimi-K2-Instruct": Model(
        "Kimi-K2", 61, 7168, 64, 1, 18_432, 163_840, Experts(384, 8, 1, 2048, 1), Latent(), max_context_tokens=128 * K,
    ),
    "zai-org/GLM-5": Model(
        "GLM-5", 78, 6144, 64, 1, 12_288, 154_880, Experts(256, 8, 1, 2048, 3), Latent(2048), head_dim=192,
        value_dim=256, sparse=Sparse(2048, 32, 128), max_context_tokens=198 * K,
    ),
    "zai-org/GLM-4.5": glm4("GLM-4.5", 92, 5120, 96, 8, 12_288, experts=Experts(160, 8, 1, 1536, 3)),
    "zai-org/GLM-4.5-Air": glm4("GLM-4.5-Air", 46, 4096, 96, 8, 10_944, experts=Experts(128, 8, 1, 1408, 1)),
    "nvidia/NVIDIA-Nemotron-3-Ultra-550B-A55B-BF16": nemotron3(
        "Nemotron-3-Ultra-550B-A55B", 108, 8192, 64, 2, 0, experts=Experts(512, 22, 2, 5120, hidden=2048),
        recurrence=_nemotron_mamba(48, 256), mlp_only_layers=48,
    ),
    "nvidia/NVIDIA-Nemotron-3-Super-120B-A12B-BF16": nemotron3(
        "Nemotron-3-Super-120B-A12B", 88, 4096, 32, 2, 0, experts=Experts(512, 22, 2, 2688, hidden=1024),
        recurrence=_nemotron_mamba(40, 128), mlp_only_layers=40,
    ),
    "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": nemotron3(
        "Nemotron-3-Nano-30B-A3B", 52, 2688, 32, 2, 0, experts=Experts(128, 6, 2, 1856),
        recurrence=_nemotron_mamba(23, 64), mlp_only_layers=23,
    ),
    "openai/gpt-oss-120b": gpt_oss(
        "gpt-oss-120b", 36, 2880, 64, 8, 0, experts=Experts(128, 4, 0, 2880), window=Window(18, 128),
    ),
    "openai/gpt-oss-20b": gpt_oss(
        "gpt-oss-20b", 24, 2880, 64, 8, 0, experts=Experts(32, 4, 0, 2880), window=Window(12, 128),
    ),
    "google/gemma-4-26B-A4B": Model(
        "Gemma-4-26B-A4B", 30, 2816, 16, 2, 0, 262_144, Experts(128, 8, 3, 704), tied_embeddings=True, head_dim=512,
        keys_as_values=True, window=Window(25, 1024, 8, 256), max_context_tokens=256 * K,
    ),
    "XiaomiMiMo/MiMo-V2-Flash": Model(
        "MiMo-V2-Flash", 48, 4096, 64, 4, 16_384, 152_576, Experts(256, 8, 0, 2048, 1), head_dim=192, value_dim=128,
        window=Window(39, 128, 8), max_context_tokens=256 * K,
    ),
}
# fmt: on

MODELS = {model.label.lower(): model for model in _PRESETS.values()}
HUB_NAMES = dict(zip(MODELS, _PRESETS, strict=True))
