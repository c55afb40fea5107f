"""Small, randomly initialized models of real architectures, with a tokenizer to match."""

import string

import torch
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY = ["<end>", "<unknown>", *string.ascii_letters, *string.digits]
COMMON = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "initializer_range": 0.1,
    "bos_token_id": 0,
    "eos_token_id": 0,
    "pad_token_id": 0,
}
MIXTURE = {"num_local_experts": 4, "num_experts_per_tok": 2}
ARCHITECTURES = {
    "llama": {},
    "gpt2": {},
    "granitemoe": MIXTURE,
    "gpt_oss": {**MIXTURE, "head_dim": 32},
    "phimoe": MIXTURE,
    "llama4_text": {**MIXTURE, "intermediate_size_mlp": 32},
    "mamba": {},
    "qwen2_moe": {
        "num_experts": 4,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 32,
        "shared_expert_intermediate_size": 32,
    },
    "deepseek_v3": {
        "n_routed_experts": 4,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 32,
        "n_group": 2,
        "topk_group": 1,
        "first_k_dense_replace": 1,
        "q_lora_rank": 16,
        "kv_lora_rank": 16,
        "qk_rope_head_dim": 16,
        "qk_nope_head_dim": 16,
        "v_head_dim": 32,
    },
}


def tiny_model(architecture, **changes):
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, **COMMON | ARCHITECTURES[architecture] | changes)
    return AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)


def tiny_tokenizer(chat_template=None):
    """Keeps each word's first character."""
    tokenizer = Tokenizer(models.WordLevel({token: i for i, token in enumerate(VOCABULARY)}, "<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\B\w|\W"), "removed")
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>", chat_template=chat_template)


def save(model, folder):
    model.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)
