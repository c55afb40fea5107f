"""Small, randomly initialized models of real architectures, with a tokenizer to match."""

import string

import torch
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeMLP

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
    "llama4_text": {**MIXTURE, "intermediate_size_mlp": 32, "head_dim": 32},
    "mixtral": MIXTURE,
    "jetmoe": {**MIXTURE, "kv_channels": 16, "num_attention_heads": 4},
    "bloom": {},
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 64},
    "gemma2": {"head_dim": 32, "sliding_window": 8},
    "gemma3n_text": {
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "head_dim": 32,
        "vocab_size_per_layer_input": len(VOCABULARY),
        "hidden_size_per_layer_input": 16,
    },
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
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


class SeparateExperts(torch.nn.ModuleList):
    """A module for each expert, as in transformers 4."""

    def forward(self, x, chosen, gates):
        total = torch.zeros_like(x)
        for number, expert in enumerate(self):
            slots, tokens = torch.where(chosen.t() == number)
            total.index_add_(0, tokens, expert(x[tokens]) * gates[tokens, slots, None])
        return total


def with_separate_experts(model):
    """A `qwen3_moe` model that computes the same."""
    for block in (layer.mlp for layer in model.model.layers):
        fused, block.experts = block.experts, SeparateExperts()
        for gate_up, down in zip(fused.gate_up_proj, fused.down_proj, strict=True):
            expert = Qwen3MoeMLP(model.config, down.shape[1]).to(down).requires_grad_(False)
            for parameter, weight in zip(expert.parameters(), (*gate_up.chunk(2), down), strict=True):
                parameter.copy_(weight)
            block.experts.append(expert)
    return model


def tiny_tokenizer(chat_template=None):
    """Keeps each word's first character."""
    tokenizer = Tokenizer(models.WordLevel({token: i for i, token in enumerate(VOCABULARY)}, "<unknown>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\B\w|\W"), "removed")
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>", chat_template=chat_template)


def save(model, folder):
    model.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return str(folder)
