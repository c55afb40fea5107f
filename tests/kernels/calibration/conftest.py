import pytest
import torch

from halfbyte.kernels.calibration import pipeline as run
from halfbyte.kernels.calibration.rollouts import Rollouts
from tests.kernels.tiny_models import VOCABULARY, save, tiny_model


@pytest.fixture(scope="module", autouse=True)
def own_cache_and_no_timing(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HALFBYTE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(run, "check_kernels", lambda *_: True)  # These take many seconds of a GPU.
        patch.setattr(run, "measure_rates", lambda *_: None)
        yield


@pytest.fixture(scope="session")
def dense(tmp_path_factory):
    return save(tiny_model("llama"), tmp_path_factory.mktemp("models") / "tiny-llama")


@pytest.fixture(scope="session")
def mixture(tmp_path_factory):
    model = tiny_model("qwen2_moe", num_hidden_layers=4)
    return save(model, tmp_path_factory.mktemp("models") / "tiny-moe")


@pytest.fixture
def rollouts(device):
    is_sampled = torch.arange(20) >= torch.tensor([[4], [7], [5], [6]])
    return Rollouts(torch.randint(1, len(VOCABULARY), (4, 20)).to(device), is_sampled.to(device))
