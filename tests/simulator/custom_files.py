"""The keys of three published config.json files that bear on their shape, a GPU, and some lengths."""

import numpy as np

from halfbyte.simulator.catalogue.gpus import GPUS
from halfbyte.simulator.config.custom.gpu import CustomGpu

LLAMA_8B = {
    "model_type": "llama",
    "hidden_act": "silu",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_hidden_layers": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": False,
    "vocab_size": 128256,
}
QWEN3_MOE = {
    "model_type": "qwen3_moe",
    "decoder_sparse_step": 1,
    "head_dim": 128,
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "mlp_only_layers": [],
    "moe_intermediate_size": 768,
    "num_attention_heads": 32,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "num_hidden_layers": 48,
    "num_key_value_heads": 4,
    "sliding_window": None,
    "vocab_size": 151936,
}
DEEPSEEK_V3 = {
    "model_type": "deepseek_v3",
    "first_k_dense_replace": 3,
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "kv_lora_rank": 512,
    "moe_intermediate_size": 2048,
    "moe_layer_freq": 1,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_attention_heads": 128,
    "num_experts_per_tok": 8,
    "num_hidden_layers": 61,
    "num_key_value_heads": 128,
    "q_lora_rank": 1536,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "vocab_size": 129280,
}
GPU = {"name": "My card", "memory_gib": 96, "memory_tb_per_s": 1.8, "bf16_tflops": 500}
CARD = {"name": "NVIDIA H100 80GB HBM3", "memory_gib": 80, "memory_tb_per_s": 2.9, "bf16_tflops": 700}

# Two kinds of answer, and about one in eleven cut at 12,000: nothing like a log-normal.
_random = np.random.default_rng(0)
LENGTHS = np.clip([*_random.normal(600, 150, 1200), *_random.lognormal(8.8, 0.8, 800)], 1, 12_000).astype(int)


def h100_with_network(gb_per_s):
    return CustomGpu.from_preset(GPUS["h100"]._replace(network_gb_per_s=gb_per_s))
