"""Recurrent state, windows and sparse attention reach the costs and the cache."""

import numpy as np
import pytest

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.throughput.replica import kv_bytes_per_token, kv_capacity_tokens
from halfbyte.simulator.throughput.sampler import Sampler

SHAPE = {"layers": 32, "hidden": 4096, "heads": 32, "kv_heads": 8, "dense_ffn": 8192, "vocabulary": 32_000}
LINEAR = {"linear_layers": 24, "linear_width": 16_384}


def config_of(shape, **knobs):
    return Config(custom_model=SHAPE | shape, **{"gpu": "h100", "steps": 4} | knobs)


def test_a_state_takes_memory_and_is_read_and_written_for_every_token():
    small, large = (config_of(LINEAR | {"linear_state_bytes": size}) for size in (1, 1 + 2**22))
    state_bytes, held_tokens = 24 * 2**22, small.prompt_tokens + small.mean_response_tokens / 2
    assert kv_bytes_per_token(large, 2) - kv_bytes_per_token(small, 2) == pytest.approx(
        state_bytes / 2 / held_tokens
    )
    assert kv_capacity_tokens(large, 1) < kv_capacity_tokens(small, 1) / 2
    light, heavy = Sampler(small, 1), Sampler(large, 1)
    added_s = heavy.decode_s(np.array([64.0])) - light.decode_s(np.array([64.0]))
    assert added_s == pytest.approx(64 * 2 * state_bytes / heavy.bytes_per_s)
    assert heavy.prefill_s_per_token() > light.prefill_s_per_token()
    assert simulate(large)["summary"]["train_s"] > simulate(small)["summary"]["train_s"]


@pytest.mark.parametrize("shape", [LINEAR, {"window_layers": 28, "window_tokens": 128}])
def test_one_long_sequence_fits_however_short_the_others_are(shape):
    config = config_of(shape, prompt_tokens=0, mean_response_tokens=8, horizon="512k")
    assert kv_capacity_tokens(config, 1) >= config.horizon


@pytest.mark.parametrize(
    ("shape", "holds_less"),
    [
        ({"window_layers": 24, "window_tokens": 1024}, True),
        ({"sparse_tokens": 1024, "index_heads": 8, "index_dim": 64}, False),
    ],
)
def test_long_contexts_are_cheaper_where_attention_reads_a_part(shape, holds_less):
    full, partial = (config_of(each, horizon="64k") for each in ({}, shape))
    assert Sampler(partial, 1).decode_s_per_pair() < Sampler(full, 1).decode_s_per_pair() / 2
    assert Sampler(partial, 1).prefill_s_per_pair() < Sampler(full, 1).prefill_s_per_pair() / 2
    assert (kv_capacity_tokens(partial, 1) > kv_capacity_tokens(full, 1)) == holds_less
