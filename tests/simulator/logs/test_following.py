"""A log that grows, is rotated or starts again reads as the run now stands."""

import pytest

from halfbyte.simulator.frameworks import follow_path, observe
from halfbyte.simulator.logs import following
from halfbyte.simulator.logs.detection import Lines
from tests.simulator.logs.made_up import EXPECTED, SAMPLES, event_file, observed, verl_line


@pytest.fixture(params=["short", "long"])
def either_length(request, monkeypatch):
    if request.param == "long":
        monkeypatch.setattr(following, "BLOCK_CHARACTERS", 1500)


def lines(first, last, time_s=100):
    return "".join(
        verl_line(step, {"timing_s/step": time_s, "x": "y" * 200}) for step in range(first, last + 1)
    )


def append(path, content):
    with path.open("ab") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def times(snapshots):
    run = observe(next(snapshots)())
    return dict(zip(run.steps.tolist(), run.series["step_time_s"].tolist(), strict=True))


@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.endswith(".csv")])
def test_a_log_that_arrives_in_pieces_reads_as_the_whole(name, tmp_path, either_length):
    content, path = (SAMPLES / name).read_bytes(), tmp_path / name
    pauses = iter([0] * 9 + [None])
    snapshots = follow_path(path, lambda: next(pauses))
    for part in range(10):
        append(path, content[len(content) * part // 10 : len(content) * (part + 1) // 10])
        readings = next(snapshots)()
    run = observe(readings)
    assert {"steps": run.step_count, **run.medians} == observed(content)


def test_a_half_written_line_a_rotation_a_truncation_and_a_restart(tmp_path, either_length):
    append(path := tmp_path / "job.log", lines(1, 10) + "step:11 - timing_s/step:1")
    snapshots = follow_path(path, lambda: 0)
    assert max(times(snapshots)) == 10
    append(path, "23 - x:y\n")
    assert times(snapshots)[11] == 123

    path.rename(rotated := tmp_path / "job.log.1")
    append(rotated, lines(12, 12))
    append(path, lines(13, 14))
    assert list(times(snapshots)) == list(range(1, 15))
    path.write_text(lines(15, 20, time_s=101))  # Emptied, and already longer than it was.
    assert list(times(snapshots)) == list(range(1, 21))

    append(path, lines(6, 7, time_s=50))
    assert times(snapshots) == dict.fromkeys(range(1, 6), 100) | {6: 50, 7: 50}
    path.write_text(lines(1, 2, time_s=300))
    assert times(snapshots) == {1: 300, 2: 300}
    snapshots.close()


def test_a_long_logs_bytes_are_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr(following, "BLOCK_CHARACTERS", 1500)
    append(path := tmp_path / "job.log", lines(1, 10))
    snapshots, fed, feed = follow_path(path, lambda: 0), [], Lines.feed
    next(snapshots)
    monkeypatch.setattr(Lines, "feed", lambda self, block: (fed.append(block), feed(self, block)))
    for step in range(11, 21):
        append(path, lines(step, step))
        assert max(times(snapshots)) == step
    assert "".join(fed) == lines(11, 20)
    snapshots.close()


def test_a_folders_later_event_file_takes_over_from_its_checkpoint(tmp_path):
    append(tmp_path / "events.out.tfevents.100.a", event_file([{"timing_s/step": 9}] * 5))
    snapshots = follow_path(tmp_path, lambda: 0)
    assert len(times(snapshots)) == 5
    append(tmp_path / "events.out.tfevents.200.a", event_file([{"timing_s/step": 7}], first_step=3))
    assert times(snapshots) == {1: 9, 2: 9, 3: 7}
    snapshots.close()


@pytest.mark.parametrize(
    ("steps", "last"),
    [([1, 2, 3, 4, 5, 3], 3), ([1, 2, 3, 4, 5, 3, 4, 2], 2), ([5, 4, 3, 2, 1], 5), ([1, 5, 3, 2, 4], 5)],
    ids=["a restart", "two restarts", "newest first", "sorted by another column"],
)
def test_a_table_forgets_the_steps_that_a_restart_rolled_back(steps, last, tmp_path):
    append(path := tmp_path / "job.csv", "step,timing_s/step\n" + "".join(f"{step},9\n" for step in steps))
    snapshots = follow_path(path, lambda: 0)
    assert list(times(snapshots)) == list(range(1, last + 1))
    snapshots.close()
