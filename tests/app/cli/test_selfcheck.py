import json
import sys

import pytest
import torch
from typer.testing import CliRunner

from halfbyte import kernels
from halfbyte.app.cli import app
from halfbyte.kernels import selfcheck


def run(*arguments):
    return CliRunner().invoke(app, ["selfcheck", *arguments])


def test_without_a_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    result = run("--json")
    assert result.exit_code == 2
    assert "needs an NVIDIA GPU" in json.loads(result.stdout)["detail"]


def test_without_torch(monkeypatch):
    monkeypatch.delattr(kernels, "selfcheck")
    for name in ("halfbyte.kernels.selfcheck", "halfbyte.kernels.selfcheck.gpu"):
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "torch", None)
    result = run()
    assert result.exit_code == 2
    assert "needs torch" in result.stderr and "pip install" in result.stderr


@pytest.mark.parametrize("options", [[], ["--json"]], ids=str)
def test_a_failing_kernel_exits_with_1(monkeypatch, options):
    report = {
        "device": "A card",
        "versions": {},
        "checks": [{"kernel": "hif4", "problem": "it differs"}],
        "passed": False,
    }
    monkeypatch.setattr(selfcheck, "selfcheck", lambda device, progress: report)
    result = run(*options)
    assert result.exit_code == 1
    assert json.loads(result.stdout) == report if options else "FAILED: it differs" in result.stdout
