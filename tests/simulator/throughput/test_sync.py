import pytest

from halfbyte.simulator import Config
from halfbyte.simulator.throughput.sync import Sync
from tests.simulator.custom_files import h100_with_network

TRANSPORTS = ["broadcast", "p2p", "delta"]


def transfer_s(samplers=16, trainers=16, backend="megatron", **knobs):
    config = Config(gpus=samplers + trainers, sampler_gpus=samplers, **{"model": "qwen3-32b"} | knobs)
    return Sync(config, 4, backend).transfer_s()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_more_samplers_take_longer(transport):
    assert transfer_s(8, 128, sync_transport=transport) < transfer_s(896, 128, sync_transport=transport)


@pytest.mark.parametrize(
    "knobs", [*({"sync_transport": name} for name in TRANSPORTS), {"placement": "colocated"}]
)
def test_the_network_matters_only_beyond_one_node(knobs):
    def slowdown(each_side):
        slow, fast = (
            transfer_s(each_side, each_side, custom_gpu=h100_with_network(rate), **knobs) for rate in (1, 50)
        )
        return slow / fast

    assert slowdown(4) == 1 < slowdown(16)


def test_a_large_model_gains_from_point_to_point_and_from_deltas():
    broadcast, p2p, delta = (
        transfer_s(16, 256, model="qwen3-235b-a22b", sync_transport=name) for name in TRANSPORTS
    )
    assert max(p2p, delta) < broadcast


def test_fewer_bytes_travel_when_packed_or_only_adapters():
    assert transfer_s(lora_rank=32) < transfer_s(rollout_format="nvfp4") < transfer_s()
    assert transfer_s(rollout_format="nvfp4", quantize_on="sampler") == transfer_s()
