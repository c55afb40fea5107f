import json

import pytest
from typer.testing import CliRunner

from halfbyte.app.cli import app
from halfbyte.simulator import Config, simulate

KNOBS = {"steps": 8, "off_policy": 0}


def run(tmp_path, content, *options, encoding="utf-8"):
    path = tmp_path / "cases.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1), encoding=encoding)
    return CliRunner().invoke(app, ["validate", str(path), *options])


def case(name="mine", config=KNOBS, **measured):
    return {"id": name, "config": config, "measured": measured or {"step_time_s": 100}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_case_gets_a_whole_summary(tmp_path, encoding):
    summary = simulate(Config(**KNOBS, assume_bf16_holds=False))["summary"]
    report = json.loads(run(tmp_path, [case()], "--json", encoding=encoding).stdout)
    assert report["cases"][0]["predicted"] == summary
    assert report["figures"]["step_time"]["value"] == pytest.approx(abs(summary["step_time_s"] / 100 - 1))
    assert "cross_validated" not in report


def test_a_case_that_cannot_be_simulated_is_reported_as_a_miss(tmp_path):
    cases = [case("[red]odd", {"gpu": "tpu"})]
    table = run(tmp_path, cases)
    assert table.exit_code == 0
    assert "[red]odd counts as a miss: gpu can't be 'tpu'" in table.stdout
    report = json.loads(run(tmp_path, cases, "--json").stdout)
    assert (report["refused"], report["cases"][0]["predicted"]) == (1, None)


def test_a_misspelt_measurement_is_pointed_out(tmp_path):
    assert "Did you mean step_time_s?" in run(tmp_path, [case(step_time=3)]).stdout


def test_a_file_written_by_hand_may_have_comments_and_a_last_comma(tmp_path):
    by_hand = f"// Last week's runs\n[{json.dumps(case())},]"
    assert run(tmp_path, by_hand, "--json").stdout == run(tmp_path, [case()], "--json").stdout


def test_cases_that_enter_no_figure_are_told_so(tmp_path):
    assert "No error figure applies" in run(tmp_path, [case(train_s=20)]).stdout


def test_a_report_is_a_case_file(tmp_path):
    report = run(tmp_path, [case()], "--json").stdout
    assert run(tmp_path, report, "--json").stdout == report


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "not valid JSON"),
        ([], "holds no cases"),
        ([3], "not a table"),
        ([{"id": "a", "config": {}}], "wrong at 'measured'"),
        ([case(step_time_s="fast")], "measured.step_time_s"),
        ([case(step_time_s=0)], "above 0"),
        ([case(step_time_s=True)], "above 0"),
        ([case(collapsed=150)], "true or false"),
        ([case() | {"ratio_only": True}], "Did you mean ratios_only"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, content, words):
    result = run(tmp_path, content)
    assert result.exit_code == 2
    assert words in result.stderr
