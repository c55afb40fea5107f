"""Calibrate from a checkout, with only torch, Triton, transformers and accelerate installed.

python kernels/measure.py --model Qwen/Qwen3-0.6B --out profile.json
"""

import argparse
import shlex
import signal
import sys
import time
from pathlib import Path
from types import ModuleType


def main() -> int:
    parser = argparse.ArgumentParser(description="Measure quantization error and write a halfbyte profile.")
    parser.add_argument("--model", help="a Hub name or a folder (default: SmolLM2-135M)")
    parser.add_argument("--full", action="store_true", help="measure every format and correction")
    parser.add_argument("--formats", help="separated by commas")
    parser.add_argument("--tokens", type=int, help="tokens to sample and score in a round")
    parser.add_argument("--precision", type=float, help="add rounds until intervals are within this share")
    parser.add_argument("--minutes", type=float, help="add rounds until this time is up")
    parser.add_argument("--seed", type=int, help="chooses the prompts and the tokens")
    parser.add_argument("--only", help="patterns of the terms to measure, separated by commas")
    parser.add_argument("--prompts", type=Path, help="a text or JSONL file")
    parser.add_argument(
        "--max-memory", type=float, dest="max_memory_gb", metavar="GB", help="for each device"
    )
    parser.add_argument("--out", type=Path, help="default: profile.json, or the next free name")
    options = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}

    _import_checkout_as_halfbyte()
    try:
        from halfbyte.kernels import calibration
    except ModuleNotFoundError as error:
        _say(f"{error}. Install what this needs: pip install torch transformers accelerate")
        return 2

    start, out = time.monotonic(), options.setdefault("out", calibration.free_name())

    def report(done: int, total: int, label: str) -> None:
        _say(f"{time.monotonic() - start:5.0f} s  {done}/{total}  {label}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        calibration.calibrate(**options, progress=report, warn=_say)
    except calibration.CalibrationError as error:
        _say(str(error))
        return 2
    except KeyboardInterrupt:
        _say("Stopped. Run the same command again to resume.")
        return 130
    _say(f"Wrote {out}. To use it: halfbyte serve --profile {shlex.quote(str(out))}")
    return 0


def _say(text: str) -> None:
    print(text, file=sys.stderr)


def _import_checkout_as_halfbyte() -> None:
    """With the checkout on `sys.path`, this folder would clash with the `kernels` that transformers uses."""
    package = ModuleType("halfbyte")
    package.__path__ = [str(Path(__file__).resolve().parents[1])]
    sys.modules.setdefault("halfbyte", package)


if __name__ == "__main__":
    sys.exit(main())
