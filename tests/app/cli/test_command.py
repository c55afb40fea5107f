import shlex

import pytest

from halfbyte.app.cli.command import repeat_options

VALUED = ("--set", "--over", "--fix", "--out", "--config")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--set a=1 b=2 run.yaml --set b=3", "--set a=1 --set b=2 run.yaml --set b=3"),
        ("a=1 --json +b.c=/data", "--set a=1 --json --set +b.c=/data"),
        ("--set=a=1 b=8,192 --over c=1,2 d=8,192", "--set=a=1 --set b=8,192 --over c=1,2 --over d=8,192"),
        ("--fix a b,c d=1 --out e", "--fix a --fix b,c --set d=1 --out e"),
        ("--set a=1 lr=3.log runs/lr=4.log --out b=2.json", None),
        ("--set a=1 'v=1&b=2' '?b=2' - -- c=3", None),
        ("'A=1 python -m verl.trainer.main_ppo trainer.nnodes=1' --set", None),
    ],
)
def test_a_loose_word_goes_to_its_option(typed, meant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lr=3.log").touch()
    assert list(repeat_options(shlex.split(typed), VALUED)) == shlex.split(meant or typed)
