"""Where the simulator's configuration and lags meet the lab's trainer: one run, or the study's many."""

import hashlib
import json
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import fields, replace
from pathlib import Path

import torch

from halfbyte.kernels.driver import unusable_gpu
from halfbyte.kernels.formats.table import SIXTEEN_BITS
from halfbyte.kernels.lab import FullStack, Lag, Settings, run_lab
from halfbyte.simulator import Config, InputError
from halfbyte.simulator.errors import refuse
from halfbyte.simulator.lab.setup import lab_timing, token_lags
from halfbyte.simulator.writing import write_atomically

Records = list[dict[str, float]]  # One a step.
Job = tuple[Settings, list[Lag]]


def best_device() -> str:
    if trouble := unusable_gpu():
        raise InputError(f"{trouble} To use the CPU, pass --cpu.")
    return "cuda" if torch.cuda.is_available() else "cpu"


def run_steps(config: Config, device: str, modules: Iterable[str] = ()) -> Iterator[dict[str, float]]:
    """`modules` names those of `FullStack` that the trainer is to use."""
    settings, lags = _job(config)
    settings = replace(settings, full_stack=FullStack(**dict.fromkeys(modules, True)))
    _check_modules(settings)
    return _steps((settings, lags), device)


def run_many(configs: Sequence[Config], folder: Path, progress: Callable[[], None]) -> list[Records]:
    """On every core. Each finished run is kept in `folder`, so that a second call goes on from there."""
    jobs = [_job(config) for config in configs]
    paths = [folder / f"{hashlib.sha256(repr(job).encode()).hexdigest()[:16]}.json" for job in jobs]
    folder.mkdir(parents=True, exist_ok=True)
    pool = ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("spawn"))
    try:
        for done in as_completed([pool.submit(_run_once, *each) for each in zip(jobs, paths, strict=True)]):
            done.result()
            progress()
    finally:
        pool.shutdown(cancel_futures=True)
    return [json.loads(path.read_text(encoding="utf-8")) for path in paths]


def _job(config: Config) -> Job:
    settings = Settings(**config.model_dump(include={field.name for field in fields(Settings)}))
    return settings, [Lag(*lag) for lag in token_lags(lab_timing(config))]


def _check_modules(settings: Settings) -> None:
    """One that has nothing to act on is refused, or the run would pass for a test of it."""
    modules = settings.full_stack
    if modules.lora_svd and settings.trainer_recipes()[0].routed.format in SIXTEEN_BITS:
        cause = "--lora-svd splits the trainer's quantized layers, and it has none."
        if settings.train_format in SIXTEEN_BITS:
            raise refuse("train_format", cause, train_format="nvfp4")
        raise refuse("bf16_last_fraction", cause, bf16_last_fraction=0.5)
    if modules.fp4_muon and settings.optimizer != "muon":
        raise refuse("optimizer", f"--fp4-muon changes Muon, not {settings.optimizer}.", optimizer="muon")
    if modules.fp4_adam and settings.optimizer == "sgd":
        raise refuse("optimizer", "--fp4-adam stores a second moment, and SGD has none.", optimizer="adam")


def _steps(job: Job, device: str) -> Iterator[dict[str, float]]:
    torch.set_num_threads(1)  # No slower at this size, and the sums then don't depend on the number of cores.
    return (record._asdict() for record in run_lab(*job, device))


def _run_once(job: Job, path: Path) -> None:
    if not path.exists():
        write_atomically(path, json.dumps(list(_steps(job, "cpu"))))
