import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halfbyte.simulator import Config, InputError, load_config, simulate
from halfbyte.simulator.config.files import lengths_from_bytes
from halfbyte.simulator.throughput.workload import draw_workload
from tests.simulator.custom_files import LENGTHS

CLEAN = Config(response_lengths=LENGTHS).response_lengths


def drawn(**knobs):
    config = Config(response_lengths=CLEAN, **knobs)
    workload = draw_workload(config)
    return [
        np.minimum(workload.median_tokens[at] * workload.relative_lengths, config.horizon) for at in (0, -1)
    ]


def read(text, encoding="utf-8"):
    return lengths_from_bytes(text.encode(encoding), "lengths.csv")


def rows(pattern):
    return "".join(pattern.format(length, row=row) + "\n" for row, length in enumerate(LENGTHS))


def test_the_horizon_and_the_mean_follow_the_file():
    config = Config(response_lengths=LENGTHS)
    assert (config.horizon, config.mean_response_tokens) == (12_000, pytest.approx(LENGTHS.mean(), rel=0.005))
    cut = config.replace(horizon=4096).mean_response_tokens
    assert cut == pytest.approx(np.minimum(LENGTHS, 4096).mean(), rel=0.005)


def test_draws_have_the_files_distribution():
    first, _ = drawn()
    for tokens in (400, 600, 900, 5000, 11_000):
        assert (first <= tokens).mean() == pytest.approx((tokens >= LENGTHS).mean(), abs=0.015)


def test_the_run_cuts_as_many_responses_as_the_file_had_cut():
    result = simulate(Config(response_lengths=LENGTHS, steps=100))
    assert result["summary"]["truncated_share"] == pytest.approx((LENGTHS == 12_000).mean(), abs=0.015)
    assert np.mean(result["series"]["mean_response_tokens"]) == pytest.approx(LENGTHS.mean(), rel=0.04)


def test_a_mean_and_a_growth_rescale_them():
    first, last = drawn(mean_response_tokens=2000, length_growth=2.5)
    assert (first.mean(), last.mean()) == pytest.approx((2000, 5000), rel=0.02)


def test_equal_lengths_run_like_no_spread():
    measured = simulate(Config(response_lengths=[900] * 300, horizon=2048, steps=8))
    assert (
        measured["summary"]
        == simulate(Config(mean_response_tokens=900, length_spread=0, horizon=2048, steps=8))["summary"]
    )


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"mean_response_tokens": 2000}, "are scaled to a mean of 2,000"),
        ({"horizon": 32_768}, "stop at 12,000 tokens"),
        ({"response_lengths": [100, 200]}, "Only 2 lengths"),
    ],
)
def test_a_doubtful_use_runs_with_a_warning(knobs, words):
    config = Config(response_lengths=CLEAN, steps=4)
    assert words in " ".join(simulate(config.replace(**knobs))["warnings"])
    assert words not in " ".join(simulate(config)["warnings"])


VARIATIONS = {
    "bare": rows("{}"),
    "titles, empty rows and a footer": "Run 12, exported today\n\nresponse_length\n" + rows("{}\n") + "End\n",
    "padded by a spreadsheet": "Lengths;;\n;;\ntokens;;\n" + rows("{};;"),
    "numpy.savetxt": "# lengths\n" + rows("{:.18e}"),
    "thousands": rows('"{:,}"'),
    "unquoted thousands": rows("{:,}"),
    "a title with a comma over unquoted thousands": "Lengths, run 2\n" + rows("{:,}"),
    "thousands by points": rows("{:,}").replace(",", "."),
    "decimal commas": "Länge\n" + rows("{},00"),
    "a pandas index": ",0\n" + rows("{row},{}"),
    "semicolons with decimal commas": "Run;;\nreward;Response length;prompt_tokens\n"
    + rows("0,5;{},0;{row}"),
    "a last line cut off": "step\tcompletion_tokens\treward\n" + rows("{row}\t{}\t1") + "2000\t12",
    "a title that names lengths": "Response lengths;;\nstep;tokens;reward\n" + rows("{row};{};1"),
    "a column that is mostly empty": "length,note\n" + rows("{},").replace(",", ",cut", 1),
    "two files joined": "step,length\n" + rows("{row},{}").replace("\n500,", "\nstep,length\n500,"),
    "with their unit": "Length in tokens\ntokens\n" + rows("{} tokens"),
    "missing values": "length\nNaN\n" + rows("{}") + "N/A\n",
    "a JSON list": json.dumps(LENGTHS.tolist()),
}


@pytest.mark.parametrize("variation", VARIATIONS)
def test_an_ordinary_file_gives_the_clean_result(variation):
    assert read(VARIATIONS[variation]) == CLEAN
    assert read(VARIATIONS[variation].replace("\n", "\r\n"), "utf-16") == CLEAN


def test_a_comma_in_the_first_line_is_a_titles_or_a_headers():
    assert read("Lengths, run 2\n1,024\n2,048\n1,500") == read("1024\n2048\n1500")
    assert read("step,length\n1,512\n2,733") == read("512\n733")


def test_full_width_digits_on_the_first_line_are_no_title():
    assert read("\uff15\uff11\uff12\n733") == read("512\n733")


def test_a_french_spreadsheet_in_windows_1252_gives_the_clean_result():
    assert read("Longueur générée\n" + rows("{:,}").replace(",", "\xa0"), "cp1252") == CLEAN


def test_a_configuration_names_the_file_from_its_own_folder(tmp_path):
    (tmp_path / "lengths.txt").write_text(rows("{}"))
    (tmp_path / "run.toml").write_text('response-lengths = "lengths.txt"')
    assert load_config(tmp_path / "run.toml").response_lengths == CLEAN


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no line that is a number"),
        ("100\n2O0\n300", "'2O0' on line 2"),
        ("100\n-5", "'-5' on line 2"),
        ("100\n99999999", "0 to 1,048,576"),
        ("512.125\n733.250", "could mean 512.125 or 512125"),
        ("tokens\n1,234.5\n1.234,5", "no one way of writing numbers"),
        ("200,4312\n180,977", "seems to have 2 columns"),
        ("Lengths, run 2\n1,500\n2,300", "one number or two columns"),
        ("a,b\n1,2\n3,4", "has the columns 'a', 'b'"),
        ("step,length\n1,50\n2,6,0\n3,70\n4,80", "has the row '2,6,0'"),
        ('length,note\n50,a\n60,"b\n70,c\n80,d', "a quote that runs past its line"),
        ("[1, 2", "not a whole JSON list"),
        ("PK\x03\x04", "Save the column as CSV"),
    ],
)
def test_what_is_unclear_is_named(text, words):
    with pytest.raises(InputError, match=rf"lengths\.csv .*{words}"):
        read(text)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*'019,.;\t"-e# []\n\n\n', "length", "512", "\u0663", "\xb2"]), max_size=30))
def test_any_text_gives_lengths_or_a_message(pieces):
    try:
        lengths = read("".join(pieces))
    except InputError as error:
        assert str(error).startswith("lengths.csv ")
    else:
        assert 1 <= Config(response_lengths=lengths).mean_response_tokens <= lengths.longest
