"""Calibrate from a checkout, with only torch, Triton and transformers installed.

python kernels/measure.py --model Qwen/Qwen3-0.6B --out profile.json
"""

import argparse
import os
import sys
import time
from pathlib import Path
from types import ModuleType


def main() -> int:
    _import_checkout_as_halfbyte()
    try:
        from halfbyte.kernels import calibration
    except ModuleNotFoundError as error:
        print(f"{error}. Install what this needs: pip install torch transformers", file=sys.stderr)
        return 2

    parser = argparse.ArgumentParser(description="Measure quantization error and write a halfbyte profile.")
    parser.add_argument("--model", default=calibration.DEFAULT_MODEL, help="a Hub name or a folder")
    parser.add_argument("--formats", help="separated by commas (default: all)")
    parser.add_argument("--tokens", type=int, default=calibration.DEFAULT_TOKENS, help="tokens to score")
    parser.add_argument("--out", type=Path, default=Path("profile.json"), help="default: %(default)s")
    args = parser.parse_args()
    if args.out.is_dir() or not args.out.parent.is_dir() or not os.access(args.out.parent, os.W_OK):
        parser.error(f"Cannot write {args.out}. Give --out a file name in an existing, writable folder.")

    start = time.monotonic()

    def report(done: int, total: int, label: str) -> None:
        print(f"{time.monotonic() - start:5.0f} s  {done}/{total}  {label}", file=sys.stderr)

    formats = None if args.formats is None else args.formats.replace(",", " ").split()
    try:
        profile = calibration.calibrate(args.model, formats, args.tokens, report)
    except calibration.CalibrationError as error:
        print(error, file=sys.stderr)
        return 2
    calibration.write_profile(profile, args.out)
    print(f"Wrote {args.out}. To use it: halfbyte serve --profile {args.out}", file=sys.stderr)
    return 0


def _import_checkout_as_halfbyte() -> None:
    """With the checkout on `sys.path`, this folder would clash with the `kernels` that transformers uses."""
    package = ModuleType("halfbyte")
    package.__path__ = [str(Path(__file__).resolve().parents[1])]
    sys.modules.setdefault("halfbyte", package)


if __name__ == "__main__":
    sys.exit(main())
