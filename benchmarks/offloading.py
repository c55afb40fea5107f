"""Calibrates a random model with Qwen3-30B-A3B's layers under a cap on GPU memory. Needs a GPU.

python -m benchmarks.offloading --layers 48 --gb 24
"""

import argparse
import string
import time
from tempfile import TemporaryDirectory

import torch
from tokenizers import Tokenizer, models
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast, Qwen3MoeConfig

from halfbyte.kernels.calibration import calibrate

# The cap is on PyTorch's allocator, and a real GPU also holds CUDA's context.
CONTEXT_GB = 0.8


def save_random_model(layers: int, folder: str) -> None:
    config = Qwen3MoeConfig(num_hidden_layers=layers, head_dim=128, norm_topk_prob=True)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)  # type: ignore[no-untyped-call]
    model.save_pretrained(folder)
    # Single characters make the prompts two or three times as long as a real tokenizer does.
    letters = Tokenizer(
        models.BPE({letter: i for i, letter in enumerate(string.ascii_lowercase + string.digits)}, [])
    )
    PreTrainedTokenizerFast(tokenizer_object=letters).save_pretrained(folder)  # type: ignore[no-untyped-call]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=48, help="1.25 GB each, on disk and in main memory")
    parser.add_argument("--gb", type=float, default=24)
    parser.add_argument("--full", action="store_true")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("This needs a CUDA GPU.")

    with TemporaryDirectory() as folder:
        save_random_model(args.layers, folder)
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        cap_gb, start = args.gb - CONTEXT_GB, time.monotonic()
        torch.cuda.set_per_process_memory_fraction(min(1.0, cap_gb * 1e9 / torch.cuda.mem_get_info()[1]))

        def report(done: int, total: int, label: str) -> None:
            peak_gb = torch.cuda.max_memory_allocated() / 1e9
            print(f"{time.monotonic() - start:5.0f} s  peak {peak_gb:4.1f} GB  {label}", flush=True)

        profile = calibrate(folder, full=args.full, max_memory_gb=cap_gb, progress=report)
    print(profile["gpu"])
    print({term: value for term, value in profile["terms"].items() if "sampler_only_kl" in term})
    print({scale: max(changes) for scale, changes in profile["details"]["leak"].items()})


if __name__ == "__main__":
    main()
