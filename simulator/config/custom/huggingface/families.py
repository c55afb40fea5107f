"""The families whose layers the costs describe, with what each one's code fixes and its files needn't say.

A file of any other family is refused: its keys alone can't show a gate, a shared layer or a second MLP.
"""

from typing import Any

TIED = {"tie_word_embeddings": True}
UNGATED = {"ungated_mlp": True}
GATED_ATTENTION = {"attn_output_gate": True}
QWEN_HYBRID = GATED_ATTENTION | {"full_attention_interval": 4}

# Built from the parts that their keys name.
AS_STATED = """
    axk1 baichuan bailing_moe bitnet chatglm dbrx deepseek deepseek_v2 deepseek_v3 deepseek_v32 deepseek_v4 dots1
    exaone exaone4 exaone_moe flex_olmo glm glm4 glm4_moe glm4_moe_lite glm4v_moe_text glm4v_text glm_moe_dsa gpt_oss
    granite granitemoe granitemoehybrid granitemoeshared helium hunyuan_v1_dense hy_v3 hyperclovax internlm2 internlm3
    iquestcoder kimi_k2 kimi_linear llama mellum mimo mimo_v2_flash minimax_m2 ministral ministral3 mistral mistral4
    mixtral olmo olmo2 olmo3 olmoe phi3 phimoe qwen2 qwen2_5_omni_text qwen2_5_vl qwen2_5_vl_text qwen2_moe qwen2_vl
    qwen2_vl_text qwen3 qwen3_moe qwen3_omni_moe_text qwen3_vl_moe_text qwen3_vl_text sarvam_mla sarvam_moe seed_oss
    solar_open stablelm
"""
FAMILIES: dict[str, dict[str, Any]] = {
    **{family: {} for family in AS_STATED.split()},
    **dict.fromkeys(
        ["cohere", "ernie4_5", "ernie4_5_moe", "gemma", "gemma4_text", "minicpm", "smollm3"], TIED
    ),
    **dict.fromkeys(["apertus", "arcee", "gpt_neox", "gptj", "nemotron", "nemotron_h", "phi"], UNGATED),
    **dict.fromkeys(["bloom", "gpt2", "gpt_bigcode", "opt", "starcoder2"], TIED | UNGATED),
    **dict.fromkeys(["qwen3_next", "qwen3_5_text", "qwen3_5_moe_text"], QWEN_HYBRID),
    "cohere2": TIED | {"sliding_window_pattern": 4},
    "falcon": TIED | UNGATED,
    "gemma2": TIED | {"sliding_window_pattern": 2},
    "gemma3_text": TIED
    | {
        "sliding_window_pattern": 6,
        "vocab_size": 262_208,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
    },
    "hunyuan_v1_moe": {"n_shared_experts": 1},
    "llama4_text": {"sliding_window_pattern": 4, "n_shared_experts": 1},
}
