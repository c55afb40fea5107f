"""Every quantizer test runs on each path that this machine has.

Those are the reference on the CPU, and either both backends on CUDA or the Triton kernels in the interpreter.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from halfbyte.kernels.formats import Quantized, fake_quantize, quantize
from tests.kernels.quantizers import bits

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@dataclass(frozen=True)
class Path:
    backend: str
    device: str

    def __str__(self) -> str:
        return f"{self.backend}-{self.device}"

    def quantize(self, x: object, format: str, **options: object) -> Quantized:
        if options.get("stochastic"):
            torch.manual_seed(1)
        # The interpreter computes with NumPy, which warns of the overflows that the kernels clamp.
        with np.errstate(all="ignore"):
            return quantize(torch.as_tensor(x, device=self.device), format, backend=self.backend, **options)

    def dequantize(self, quantized: Quantized) -> torch.Tensor:
        with np.errstate(all="ignore"):
            return quantized.dequantize().cpu()

    def round(self, x: object, format: str, **options: object) -> torch.Tensor:
        """Also holds the references' path that skips packing to the same bits."""
        x = torch.as_tensor(x, device=self.device)
        result = self.dequantize(self.quantize(x, format, **options))
        if self.backend == "torch":
            if options.get("stochastic"):
                torch.manual_seed(1)
            direct = fake_quantize(x, format, backend="torch", **options)
            assert direct.dtype == x.dtype and torch.equal(bits(direct), bits(result.to(x.dtype)))
        return result


NEEDS_TRITON = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")
PATHS = [
    *(Path("torch", device) for device in DEVICES),
    pytest.param(Path("triton", DEVICES[-1]), marks=NEEDS_TRITON),
]


@pytest.fixture(scope="session", params=PATHS, ids=str)
def path(request: pytest.FixtureRequest) -> Path:
    return request.param


@pytest.fixture(scope="session", params=PATHS[1:], ids=str)
def other_path(request: pytest.FixtureRequest) -> Path:
    """Each path but the reference on the CPU, to compare with it."""
    return request.param


@pytest.fixture(params=DEVICES)
def device(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(autouse=True)
def seeded() -> None:
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="module")
def one_thread() -> Iterator[None]:
    """Tensors this small are slower on several threads, and far slower on a busy machine."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True, scope="session")
def quick_interpreter() -> Iterator[None]:
    """Triton's interpreter patches its language anew at each call within a kernel, which is most of its time.

    Once for each launch and module does the same.
    """
    if find_spec("triton") is None:
        yield
        return
    from triton.runtime import interpreter

    patch_language, launch, modules = interpreter._patch_lang, interpreter.InterpretedFunction.run, set()

    def patch_once(function):
        if function.__module__ in modules:
            return None  # Only the launch, which comes first, uses the result.
        modules.add(function.__module__)
        return patch_language(function)

    def launch_afresh(*arguments, **options):
        modules.clear()
        return launch(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interpreter, "_patch_lang", patch_once)
        patch.setattr(interpreter.InterpretedFunction, "run", launch_afresh)
        # It also repeats integer arithmetic in 64 bits, for assertions that are dropped without `debug`.
        builder = interpreter.interpreter_builder
        patch.setattr(builder, "options", replace(builder.options, sanitize_overflow=builder.options.debug))
        yield
