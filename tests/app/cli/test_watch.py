"""`halfbyte watch`, and an alarm's way from a log to every headline."""

import json

import pytest
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.simulator.search import SEARCHED_KNOBS
from tests.simulator.logs.made_up import event_file, verl_line

SETTINGS = ["--set", "steps=100", "batch_size=8"]


def log(steps=40, rises=False):
    return "".join(
        verl_line(
            step,
            {"rollout_corr/k3_kl": 1e-3 * 1.2 ** (rises * max(0, step - 22)), "critic/score/mean": 0.5}
            | {"timing_s/gen": 70, "timing_s/update_actor": 20, "timing_s/update_weights": 5}
            | ({"timing_s/testing": 500} if step % 20 == 0 else {})
            | {"timing_s/step": 100},
        )
        for step in range(1, steps + 1)
    )


def run(*arguments, **options):
    return CliRunner().invoke(app, list(map(str, arguments)), **options)


def test_a_healthy_job_has_a_pace_a_bottleneck_and_a_finish(tmp_path):
    (path := tmp_path / "job.log").write_text(log())
    outcome = run("watch", path, "--once", "--json", *SETTINGS)
    report = json.loads(outcome.stdout)
    assert (outcome.exit_code, report["alarms"], report["observed"]["step_time_s"]) == (0, [], 100)
    assert report["bottleneck"] == {"part": "sampling", "share": 0.7}
    low_s, high_s = report["finish"]["range_s"]
    assert low_s < 7500 < high_s
    assert report["finish"]["remaining_s"] == pytest.approx(60 * 100 + 3 * 500)


def test_a_short_trend_is_not_carried_through_a_long_run():
    rising = "".join(verl_line(step, {"timing_s/step": 100 + 2 * step}) for step in range(1, 13))
    outcome = run("watch", "-", "--once", "--json", "--set", "steps=1012", "batch_size=8", input=rising)
    # The last step took 124 s. Twelve more at this rise reach 148 s, and a thousand would reach 2,124 s.
    assert 112 < json.loads(outcome.stdout)["finish"]["remaining_s"] / 1000 < 148


@pytest.mark.parametrize("once", [[], ["--once"]])
def test_an_alarm_on_standard_input_comes_first_and_exits_with_3(once):
    outcome = run("watch", "-", *once, *SETTINGS, input=log(rises=True))
    assert (outcome.exit_code, outcome.stdout[:6]) == (3, "Alarm:")


def test_a_missing_or_empty_log_is_refused(tmp_path):
    assert run("watch", tmp_path / "none.log", "--once").exit_code == 2
    assert run("watch", "-", input="loading\n").exit_code == 2


def test_fit_merges_the_event_files_below_a_folder(tmp_path):
    for side, row in {"sampler": {"perf/rollout_time": 60}, "trainer": {"perf/step_time": 90}}.items():
        (tmp_path / side).mkdir()
        (tmp_path / side / "events.out.tfevents.1.node").write_bytes(event_file([row] * 3, first_step=0))
    observed = json.loads(run("fit", tmp_path, "--json", *SETTINGS).stdout)["observed"]
    assert observed == {"steps": 3, "step_time_s": 90, "generation_s": 60}


def test_an_alarm_travels_in_the_link_and_overrides_the_headline_until_the_recipe_changes():
    link = json.loads(run("watch", "-", "--json", *SETTINGS, input=log(rises=True)).stdout)["link"]
    same, changed = (
        json.loads(run("simulate", link, "--json", "--set", knob).stdout)
        for knob in ("seed=1", "learning_rate=1e-7")
    )
    assert (same["verdict"][:6], same["outlook"], same["alarms"][0]["signal"]) == (
        "Alarm:",
        "collapses",
        "kl",
    )
    assert (changed["alarms"], changed["warnings"][0][:6]) == ([], "Alarm:")


def test_every_command_on_an_alarmed_recipe_says_so_until_the_run_is_known_to_have_held(tmp_path):
    (path := tmp_path / "job.log").write_text(log(rises=True))
    profile = ["--profile", tmp_path / "fit.json"]
    run("fit", path, "--out", profile[1], *SETTINGS)
    for command in (["export", "verl"], ["sweep", "--over", "seed=1"], ["search", "--trials", 10], ["why"]):
        assert run(*command, *profile).stderr.startswith("Alarm:"), command
    for steps, stands in ((20, True), (100, False)):
        link = json.loads(run("fit", *profile, "--held", steps, "--json").stdout)["link"]
        assert run("simulate", link).stdout.startswith("Alarm:") == stands


def test_the_settings_that_a_log_prints_describe_its_run_unless_the_user_does(tmp_path):
    command = "+ python3 -m verl.trainer.main_ppo data.train_batch_size=64 actor_rollout_ref.rollout.n=4\n"
    (path := tmp_path / "job.log").write_text(command + log(5))
    report = json.loads(run("fit", path, "--json", *SETTINGS).stdout)
    assert (report["config"]["group_size"], report["config"]["batch_size"]) == (4, 8)
    assert {"batch_size": 64} in [finding["fix"] for finding in report["findings"]]
    assert "--config" in run("watch", path, "--once", *SETTINGS).stdout
    path.write_text(log(5))
    assert "halfbyte fit" in run("simulate", path).stderr


def test_an_alarm_rules_out_its_recipe_and_any_that_is_not_clearly_safer():
    link = json.loads(run("watch", "-", "--json", *SETTINGS, input=log(rises=True)).stdout)["link"]
    free = {"off_policy", "sync_mode"}
    terms = ["--max-risk", 1, "--max-reward-loss", 1, "--json", "--fix", ",".join({*SEARCHED_KNOBS} - free)]
    for command in (["search", "--trials", 8], ["plan", "--max-gpus", 16]):
        found = json.loads(run(*command, link, *terms).stdout)
        assert found["best"] is None and "not clearly safer than the logged run" in found["verdict"]
    found = json.loads(run("search", "--trials", 8, link, "--set", "learning_rate=1e-8", *terms).stdout)
    assert (
        found["best"]["alarms"] == [] and found["points"][found["pick"]]["figures"]["share_of_alarm"] <= 0.5
    )


def test_reports_and_plans_lead_with_an_alarm(tmp_path):
    link = json.loads(run("watch", "-", "--json", *SETTINGS, input=log(rises=True)).stdout)["link"]
    terms = [
        "--deadline",
        "90d",
        "--max-gpus",
        16,
        "--max-risk",
        1,
        "--fix",
        ",".join({*SEARCHED_KNOBS} - {"sampler_gpus"}),
    ]
    assert json.loads(run("plan", link, *terms, "--json").stdout)["verdict"].startswith("Alarm:")
    for options in (["--max-risk", 1], ["--plan", *terms]):
        written = json.loads(run("report", link, *options, "--out", tmp_path / "a.md", "--json").stdout)
        assert written["recommendation"].startswith("Alarm:")
        assert written["recommendation"].endswith("Don't launch this as it is.")
