import os
import stat

import pytest

from halfbyte.simulator import InputError
from halfbyte.simulator.writing import write_atomically


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out.json").write_text("old")
    return tmp_path / "out.json"


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(28, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(old, monkeypatch, fault, raised):
    def fail(_):
        raise fault

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        write_atomically(old, "new")
    assert (old.read_text(), list(old.parent.iterdir())) == ("old", [old])


def test_a_reader_that_has_the_file_open_sees_no_mixture(old):
    with old.open() as reader:
        write_atomically(old, "newer")
        assert (reader.read(), old.read_text()) == ("old", "newer")


def test_a_link_and_the_permissions_stay(old):
    old.chmod(0o600)
    (link := old.with_name("latest.json")).symlink_to(old)
    write_atomically(link, "new")
    assert (link.is_symlink(), old.read_text(), stat.S_IMODE(old.stat().st_mode)) == (True, "new", 0o600)


def test_a_new_file_has_the_usual_permissions(old):
    write_atomically(new := old.with_name("new.json"), "new")
    assert new.stat().st_mode == old.stat().st_mode


@pytest.mark.parametrize("name", ["missing/out.json", "."])
def test_a_place_that_cannot_be_written_is_named(tmp_path, name):
    with pytest.raises(InputError, match="Can't write"):
        write_atomically(tmp_path / name, "new")
