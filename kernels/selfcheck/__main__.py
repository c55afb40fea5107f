"""`halfbyte selfcheck` from a checkout, with only torch and Triton installed: `python kernels/selfcheck`."""

import argparse
import json
import sys
from pathlib import Path
from types import ModuleType


def main() -> int:
    parser = argparse.ArgumentParser(
        description="Compare every kernel with its reference implementation on a GPU, and time it."
    )
    parser.add_argument("--device", default="cuda", help="such as cuda:1 (default: %(default)s)")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()

    # The checkout stands in for the package, since on `sys.path` its `kernels` would shadow another one.
    sys.modules.setdefault("halfbyte", ModuleType("halfbyte")).__path__ = [
        str(Path(__file__).resolve().parents[2])
    ]
    try:
        from halfbyte.kernels.selfcheck import SelfcheckError, as_text, selfcheck
    except ModuleNotFoundError as error:
        print(f"{error}. Install what this needs: pip install torch triton", file=sys.stderr)
        return 2
    try:
        report = selfcheck(args.device, lambda label: print(label, file=sys.stderr))
    except SelfcheckError as error:
        print(error, file=sys.stderr)
        return 2
    print(json.dumps(report) if args.json else as_text(report))
    return 0 if report["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
