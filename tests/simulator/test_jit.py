"""The cache of machine code, on a miniature of the engine: a tuple from another folder, inside the argument."""

import importlib
import sys

import pytest

COSTS = "from typing import NamedTuple\nclass Costs(NamedTuple):\n    {}: float\n    {}: float\n"
LOOP = """
from typing import NamedTuple
from halfbyte.simulator.jit import entry_point
from toy_costs import Costs

class State(NamedTuple):
    costs: Costs

@entry_point
def train_s(state: State) -> float:
    return state.costs.train_s
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Imports it afresh, and returns its answer and whether that came from the cache."""
    (tmp_path / "toy_engine").mkdir()
    (tmp_path / "toy_engine" / "loop.py").write_text(LOOP)
    (tmp_path / "toy_costs.py").write_text(COSTS.format("train_s", "pack_s"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")

    def start():
        try:
            loop = importlib.import_module("toy_engine.loop")
            answer = loop.train_s(loop.State(loop.Costs(train_s=95.0, pack_s=6.0)))
            return answer, bool(loop.train_s.stats.cache_hits)
        finally:
            for name in ("toy_costs", "toy_engine", "toy_engine.loop"):
                sys.modules.pop(name, None)

    return start


def test_a_change_to_the_fields_of_an_argument_is_compiled(start, tmp_path):
    assert [start(), start()] == [(95, False), (95, True)]
    (tmp_path / "toy_costs.py").write_text(COSTS.format("pack_s", "train_s"))
    assert start() == (95, False)


def flip_a_bit_of_the_code(content):
    at = len(content) // 4
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda _: b""),
        ("nbi", lambda content: content[:-20]),
        ("nbc", lambda content: content[: len(content) // 2]),
        ("nbc", flip_a_bit_of_the_code),
    ],
)
def test_a_damaged_cache_is_rebuilt(start, tmp_path, suffix, damage):
    start()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [start(), start()] == [(95, False), (95, True)]
