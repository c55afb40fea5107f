"""Logs for tests: runs that the simulator makes, written as each framework would write them."""

import csv
import io
import json
from pathlib import Path

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from halfbyte.simulator.data import MODEL_REVISION
from halfbyte.simulator.frameworks import observe, read_log
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.profile.factors import FittedRun
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.throughput.costs import estimate_costs

SAMPLES = Path(__file__).parent / "samples"  # Made up too, in the frameworks' shapes.
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


def read(content, name="log", **options):
    return read_log(name, [content.encode() if isinstance(content, str) else content], **options)


def observed(*contents):
    """Each content is text, bytes, or a pair of a file name and either."""
    readings = [read(*reversed(item)) if isinstance(item, tuple) else read(item) for item in contents]
    run = observe(readings)
    return {"steps": run.step_count, **run.medians}


def with_factors(factors, **knobs):
    """The shipped profile, as if a log of this run had given these factors under this revision of the model."""
    nothing = {"knobs": knobs, "adopted": [], "observed": {}, "times": {}, "mismatch": {}, "undetermined": []}
    run = FittedRun(model_revision=MODEL_REVISION, framework="verl", grown_by=(1, 1), **nothing)
    return shipped_profile().model_copy(update={"fit": factors, "run": run})


def simulated_steps(config, factors, seed=0, noise=0.03):
    """The engine's own step times, with noise on each timer, and the trainer's wait making up the rest."""
    prediction = predict(config, with_factors(factors, **config.explicit))
    summary, series = prediction.summary, prediction.timing.series
    costs = estimate_costs(config, prediction.layout, factors)
    overhead_s, lengths, steady = costs.overhead_s, series["mean_response_tokens"], prediction.timing.steady
    # The engine keeps no series of training times. Attention takes what the other two terms leave of the mean.
    rollouts = config.batch_size * config.group_size
    linear_s = costs.train_fixed_s + costs.train_s_per_token * rollouts * (lengths + config.prompt_tokens)
    trains_s = (
        linear_s + (summary["train_s"] - linear_s[steady].mean()) * lengths**2 / (lengths[steady] ** 2).mean()
    )
    random = np.random.default_rng(seed)
    rows = []
    for index, step_s in enumerate(series["step_time_s"]):
        tokens, train_s = lengths[index], trains_s[index]
        pushes = (index + 1) % config.sync_interval == 0
        wait_s = step_s - train_s - overhead_s - pushes * summary["sync_s"]
        if wait_s < 0.03 * train_s and config.off_policy:  # No wait, but the error of that estimate.
            train_s, wait_s = train_s + wait_s, 0.0
        exact = {
            "generation_s": wait_s if config.off_policy == 0 else summary["generation_s"],
            "waiting_s": wait_s,
            "train_s": train_s,
            "sync_s": pushes * summary["sync_s"],
            "overhead_s": overhead_s,
            "kl": prediction.mismatch.kl[index],
        }
        row = {field: float(value * random.lognormal(0, noise)) for field, value in exact.items()}
        if config.off_policy == 0:
            row["generation_s"] = row["waiting_s"]
        row["step_time_s"] = row["waiting_s"] + row["train_s"] + row["sync_s"] + row.pop("overhead_s")
        row |= {
            "mean_response_tokens": float(tokens),
            "mean_staleness": float(series["mean_staleness"][index]),
        }
        rows.append({field: value for field, value in row.items() if value or field != "sync_s"})
    return rows


def plain_csv(rows, fields=None):
    text = io.StringIO()
    fields = fields or list(dict.fromkeys(field for row in rows for field in row))
    writer = csv.DictWriter(text, ["step", *fields], extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows({"step": step, **row} for step, row in enumerate(rows, 1))
    return text.getvalue()


def verl_metrics(row):
    named = {
        "rollout_corr/k3_kl": row["kl"],
        "training/off_policy/trajectory_staleness/mean": row["mean_staleness"] * 0.8,
        "training/off_policy/trajectory_staleness_worst/mean": row["mean_staleness"] * 1.2,
        "response_length/mean": row["mean_response_tokens"],
        "timing_s/gen": row["waiting_s"],
        "timing_s/old_log_prob": row["train_s"] / 4,
        "timing_s/update_actor": row["train_s"] * 3 / 4,
        "timing_s/update_weights": row.get("sync_s"),
        "timing_s/step": row["step_time_s"],
    }
    return {key: value for key, value in named.items() if value is not None}


def verl_line(step, metrics):
    return f"step:{step} - " + " - ".join(f"{key}:{value}" for key, value in metrics.items()) + "\n"


def verl_console(rows):
    return "".join(verl_line(step, verl_metrics(row)) for step, row in enumerate(rows, 1))


def verl_jsonl(rows):
    return "".join(
        json.dumps({"step": step, "data": verl_metrics(row)}) + "\n" for step, row in enumerate(rows, 1)
    )


def nemo_step(number, total_s, results=(), timers=(), of=500):
    return "\n".join(
        [
            f"\n{'=' * 25} Step {number}/{of} {'=' * 25}",
            "📊 Training Results:",
            *(f"  • {result}" for result in results),
            "\n⏱️  Timing:",
            f"  • Total step time: {total_s:.2f}s",
            *(f"  • {name}: {time_s:.2f}s ({time_s / total_s:.1%})" for name, time_s in dict(timers).items()),
            "",
        ]
    )


def miles_line(kind, number, metrics):
    return f"(Actor pid=7) [2026-03-02 10:15:07.123 actor] log_utils.py:89 - {kind} {number}: {metrics}\n"


def trl_bar(step, elapsed_s, total=40):
    return f"\r{step / total:4.0%}|###   | {step}/{total} [{elapsed_s // 60:02}:{elapsed_s % 60:02}<09:20, 12.45s/it]"


def trl_record(step):
    figures = f"'completions/mean_length': {200 + step}, 'reward': {step / 100}, 'kl': 0.04"
    return f"{{'loss': 0.0, 'grad_norm': {'nan' if step == 2 else 0.5}, {figures}, 'epoch': {step / 40}}}\n"


def trl_console(steps, every=1):
    """Step n takes 10 + n seconds."""
    text = "Map: 100%|######| 40/40 [00:07<00:00, 5.1 examples/s]\n" + trl_bar(0, 0)
    for step in range(1, steps + 1):
        bar = trl_bar(step, 10 * step + step * (step + 1) // 2)
        text += bar + (f"\r   \r{trl_record(step)}{bar}" if step % every == 0 else "")
    return text + "\n"


def trainer_state(steps, **layout):
    history = [
        {"step": step, "reward": step / 100, "kl": 0.04, "step_time": 10 + step, "epoch": step / 40}
        for step in range(1, steps + 1)
    ]
    history.append({"step": steps, "eval_reward": 0.9, "epoch": steps / 40})
    callbacks = {"TrainerControl": {"args": {"should_log": False}}}
    return json.dumps({"log_history": history, "max_steps": 40, "stateful_callbacks": callbacks}, **layout)


def event_file(rows, first_step=1):
    """Each row is a step's scalars by tag."""
    events = [Event(wall_time=1.0, file_version="brain.Event:2")] + [
        Event(step=step, summary={"value": [{"tag": tag, "simple_value": value}]})
        for step, row in enumerate(rows, first_step)
        for tag, value in row.items()
    ]
    writer = RecordWriter(content := io.BytesIO())
    for event in events:
        writer.write(event.SerializeToString())
    return content.getvalue()
