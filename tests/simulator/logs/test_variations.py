"""A log as people really save it gives the clean file's result, and no bytes give a traceback."""

import csv
import gzip
import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halfbyte.simulator import Config, InputError
from halfbyte.simulator.frameworks import observe, pack_reading, read_log, unpack_readings
from halfbyte.simulator.logfit import fit_run
from halfbyte.simulator.logs import reading as reading_module
from halfbyte.simulator.logs import stream
from halfbyte.simulator.logs.dialect import PLAIN_FIELDS
from tests.simulator.logs.made_up import (
    EXPECTED,
    SAMPLES,
    observed,
    plain_csv,
    read,
    trl_console,
    verl_jsonl,
    verl_line,
)

STEPS = [
    {
        "step_time_s": 1200.125 + 7 * step,
        "waiting_s": 30.5,
        "train_s": 60.25 + step,
        "sync_s": 2.5,
        "kl": 0.00125,
    }
    | {"mean_staleness": 1.25, "mean_response_tokens": 4100.75 - step}
    for step in range(5)
]
LOGS = {name: (SAMPLES / name).read_bytes().decode() for name in EXPECTED if "tfevents" not in name} | {
    "trl.log": trl_console(6),
    "verl.jsonl": verl_jsonl(STEPS),
    "plain.csv": plain_csv(STEPS),
    "timing_s_step.csv": "Wall time,Step,Value\n1.5,1,1200.125\n2.5,2,1207.375\n3.5,3,1214.625\n",
    "nemo.json": json.dumps({"timing/train/total_step_time": {"1": 80.5, "2": 90.5}}, indent=2),
}
TABLES = [name for name in LOGS if name.endswith(".csv")]
CONSOLES = [name for name in LOGS if name.endswith(".log")]

SAVED = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "windows-1252": lambda text: text.encode("cp1252", "replace"),
    "empty lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last line end": lambda text: text.rstrip("\n"),
    "padded": lambda text: text + "\0" * 100,
    "gzip": lambda text: gzip.compress(text.encode()),
    "joined gzip": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
    "gzip without its end": lambda text: gzip.compress(text.encode())[:-8],
    "gzip of utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "twice over": lambda text: text + text,
}


def rewritten(text, cell=str, **dialect):
    out = io.StringIO()
    header, *rows = csv.reader(io.StringIO(text))
    csv.writer(out, **dialect).writerows([header, *([cell(value) for value in row] for row in rows)])
    return out.getvalue()


def grouped(cell):
    whole, point, decimals = cell.partition(".")
    return f"{int(whole):,}{point}{decimals}" if whole.isdigit() else cell


EXPORTED = {
    "decimal commas": lambda text: rewritten(text, lambda cell: cell.replace(".", ","), delimiter=";"),
    "quoted decimal commas": lambda text: rewritten(text, lambda cell: cell.replace(".", ",")),
    "thousands": lambda text: rewritten(text, grouped),
    "german": lambda text: rewritten(
        text, lambda cell: grouped(cell).translate(str.maketrans(".,", ",.")), delimiter=";"
    ),
    "semicolons with points": lambda text: rewritten(text, delimiter=";"),
    "tabs": lambda text: rewritten(text, delimiter="\t"),
    "titles": lambda text: "Run 7, exported on Monday\nkl,notes\n,,\n" + text,
    "separator line": lambda text: "sep=;\n" + rewritten(text, delimiter=";"),
    "rows of commas": lambda text: text.replace("\n", "\n,,\n"),
    "spaces": lambda text: text.replace(",", ", "),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "a row of totals": lambda text: text + "Total,Total,9999\n",
    "newest first": lambda text: "".join([(lines := text.splitlines(True))[0], *lines[:0:-1]]),
}
PRINTED = {
    "spelled colours": lambda text: text.replace("\x1b", "^[").replace("\r", "^M"),
    "indented with tabs": lambda text: text.replace("\n", "\t\n\t"),
    "no-break spaces": lambda text: text.replace("Train step", "Train\N{NO-BREAK SPACE}step"),
    "lost escapes": lambda text: text.replace("\x1b", ""),
    "prefixes": lambda text: text.replace(
        "\n", "\n 3: 2026-03-02 \x1b[36m(Runner pid=9, ip=10.0.0.1)\x1b[0m "
    ),
    "repeats": lambda text: text.replace("\n", "\x1b[32m [repeated 3x across cluster]\x1b[0m\n"),
    "progress bars": lambda text: text.replace("\n", "\n 50%|###  | 1/2 [00:01<00:01, 1.0s/it]\r"),
    "a long preamble": lambda text: "{'step': 1, 'kl': 0.1}\nloading\n" * 40_000 + text,
}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        pytest.param(name, change, id=f"{name}, {how}")
        for names, changes in [(LOGS, SAVED), (TABLES, EXPORTED), (CONSOLES, PRINTED)]
        for name in names
        for how, change in changes.items()
    ],
)
def test_an_ordinary_variation_gives_the_clean_result(name, change):
    assert observed((name, change(LOGS[name]))) == observed((name, LOGS[name]))


@pytest.mark.parametrize("name", [name for name in LOGS if not name.startswith(("nemo", "areal", "trl"))])
def test_a_last_line_cut_anywhere_is_left_out_or_read_rightly(name):
    lines = (
        LOGS[name].rstrip("\n").split("\n")[-6:] if name in CONSOLES else LOGS[name].rstrip("\n").split("\n")
    )
    *before, last = lines[:-1] if name.startswith("miles") else lines
    start = "\n".join(before) + "\n"
    without, whole = observed((name, start)), observed((name, start + last))
    assert without != whole
    for length in range(1, len(last), 1 + len(last) // 150):
        assert observed((name, start + last[:length])) in (without, pytest.approx(whole, rel=1e-3))


def test_a_cut_nemo_block_gives_no_part_of_a_sum():
    start = LOGS["nemo_rl_console.log"].partition("Step 2/")[0]
    for length in range(start.index("Total step time"), len(start), 3):
        run = observe([read(start[:length] if "106.07s" in start[:length] else start)])
        assert run.medians["step_time_s"] == 106.07
        assert run.medians.get("train_s", 81.01) == pytest.approx(81.01) or "lacks" in run.notes[0]


@pytest.mark.parametrize("name", LOGS)
def test_the_result_does_not_depend_on_where_blocks_and_chunks_end(name, monkeypatch):
    content, clean = LOGS[name].replace("\n", "\r\n").encode("utf-16"), read(LOGS[name], name)
    monkeypatch.setattr(stream, "BLOCK_CHARACTERS", 2003)
    monkeypatch.setattr(reading_module, "FIRST_COMPACTION_VALUES", 7)
    reading = read_log(name, (content[start : start + 3] for start in range(0, len(content), 3)))
    assert pack_reading(reading) == pack_reading(clean)


def test_a_number_that_could_be_read_two_ways_is_refused():
    with pytest.raises(InputError, match=r"line 3: '1,234' could be 1234"):
        read('step,step_time_s\n1,900\n2,"1,234"\n')
    assert observed("step;step_time_s\n1;1,234\n")["step_time_s"] == 1.234
    assert observed("step;step_time_s;kl\n1;1.234;0,5\n")["step_time_s"] == 1234


def test_skipped_lines_are_listed_by_reason():
    reading = read("A title\nstep,step_time_s,kl\n1,10,#DIV/0!\n\nmean,11,0.5\n2,12,0.5\n3,1")
    skipped = {entry.reason: entry.lines for entry in reading.skipped}
    assert skipped == {"no number where one belongs": [3], "no step number": [5], "cut off": [7]}
    assert observe([reading]).medians == {"step_time_s": 11, "kl": 0.5}


def test_memory_does_not_grow_with_the_lines_that_hold_no_metrics():
    noise = b"(Worker pid=1) allocator cache flushed\n" * 25_000
    tracemalloc.start()
    reading = read_log(
        "log",
        [*[noise] * 40, b"x" * 1000, verl_line(1, {"timing_s/step": 9}).encode()[:-1].join([b" ", b"\n"])],
    )
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (reading.lines, reading.lines_used) == (1_000_001, 1)
    assert peak_bytes < 10 * len(noise)


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        ("perf 1: {}", "'a': "),
        ("", "perf 1: {"),
        ("", '{"step":'),
        ("step:1 - a:1", " - "),
        ("step: ", "[1;"),
        ("kl,", "a,"),
        ("Train step 1/2 done\nactor/a", " "),
        ("{'reward': x, 'epoch': x}\n", "1%|"),
    ],
)
def test_a_very_long_line_of_near_misses_ends(start, piece):
    """A pattern that backtracks would take many minutes over these."""
    assert read(start + piece * 100_000).problem


PIECES = st.sampled_from(
    [
        *(b"\n", b"\r", b",", b";", b'"', b"{", b"}", b"[" * 2000, b"\0", b"\xff", b"\x1b[", b" - ", b":", b"'"),
        *(b".", b"nan", b"inf", b"-", b"1e308", b"9" * 5000, b"0", b"\xd9\xa3", b"\xc2\xb2", b"perf 1: {"),
        *(b"step:1 - timing_s/step:", b"=== Epoch 999999999/1 ===\n", b"=== Step 0/999999999 ===\n"),
        b'{"step": 1e400, "kl": 1}\n',
    ]
)  # fmt: skip


@st.composite
def damaged_logs(draw):
    name = draw(st.sampled_from(list(LOGS)))
    content = LOGS[name].encode()[:6000]
    for _ in range(draw(st.integers(1, 6))):
        start = draw(st.integers(0, len(content)))
        content = (
            content[:start]
            + draw(PIECES | st.binary(max_size=8))
            + content[start + draw(st.integers(0, 40)) :]
        )
    if draw(st.booleans()):
        packed = gzip.compress(content, mtime=0)
        start = draw(st.integers(0, 2 * len(packed)))
        content = packed[:start] + packed[start + 1 :]
    return name, content


@settings(max_examples=250)
@given(damaged_logs() | st.tuples(st.just("log"), st.lists(PIECES, max_size=12).map(b"".join)))
def test_any_damage_gives_a_run_or_a_refusal_and_the_same_over_http(log):
    name, content = log
    try:
        reading = read(content, name)
        run = observe([reading])
    except InputError as error:
        assert name in str(error)
        return
    sent = json.loads(json.dumps([pack_reading(reading)], allow_nan=False))
    assert observe(unpack_readings(sent)).medians == run.medians


FIGURES = st.sampled_from([0, -1, 1e-300, 1e-6, 0.5, 3, 100, 1e7, 9e14, float("nan")])


@settings(max_examples=50)
@given(
    st.lists(
        st.sampled_from([*PLAIN_FIELDS, "mean_response_tokens"]), min_size=1, max_size=6, unique=True
    ).flatmap(
        lambda fields: st.lists(
            st.fixed_dictionaries(dict.fromkeys(fields, FIGURES)), min_size=1, max_size=12
        )
    ),
    st.sampled_from(
        [{}, {"off_policy": 0}, {"placement": "colocated"}, {"sync_interval": 3, "length_growth": 2}]
    ),
)
@pytest.mark.filterwarnings("error")
def test_any_figures_give_a_fit_or_a_refusal(rows, knobs):
    try:
        run = observe([read(plain_csv(rows))])
    except InputError:
        return
    report = fit_run(run, Config(steps=8, batch_size=2, group_size=2, **knobs)).report
    assert json.loads(json.dumps(report, allow_nan=False))["observed"]["steps"] <= len(rows)
