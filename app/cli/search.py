"""`halfbyte search`."""

import os
import re
from typing import Annotated, Any

import typer
from rich.table import Column, Table

from halfbyte.simulator import Config, InputError, Profile, make_link
from halfbyte.simulator.errors import quote, spell
from halfbyte.simulator.search import Answer, Goal, stream_search
from halfbyte.simulator.search.answer import spell_duration, spell_risk

from .inputs import gather_inputs
from .options import Json, ProfileFile, Settings, Source, print_json, refusals
from .report import print_warnings, stderr, stdout

MaxRisk = Annotated[
    str | None,
    typer.Option(
        metavar="R",
        help="The highest collapse risk allowed, from 0 to 1. By default, 5 points over synchronous BF16's.",
    ),
]
Fix = Annotated[
    list[str] | None, typer.Option("--fix", metavar="KNOB", help="Keep a knob as it is. Takes several.")
]
Only = Annotated[
    list[str] | None,
    typer.Option("--only", metavar="KNOB=A,B", help="Try only these values of a knob. Repeat it for more."),
]
Objective = Annotated[
    str | None,
    typer.Option(
        metavar="throughput|time_to_reward", help="By default, throughput unless a target is given."
    ),
]
TargetReward = Annotated[
    str | None, typer.Option(metavar="REWARD", help="Minimise the wall time to this reward, from 0 to 1.")
]
TrialCount = Annotated[
    int | None, typer.Option(help="Points to try. By default 900, or fewer for a large workload.")
]
NAMES = re.compile(r"[\w,\-]+")


def search(
    context: typer.Context,
    source: Source = None,
    settings: Settings = None,
    max_risk: MaxRisk = None,
    fix: Fix = None,
    only: Only = None,
    objective: Objective = None,
    target_reward: TargetReward = None,
    trials: TrialCount = None,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Find the fastest configuration within a risk of collapse."""
    with refusals(as_json):
        objective = objective or ("throughput" if target_reward is None else "time_to_reward")
        typed: dict[str, Any] = {"max_risk": max_risk, "objective": objective, "target_reward": target_reward}
        goal = Goal(**typed)
        locks, words = _gather_locks(fix or [], [*filter(None, [source]), *context.args])
        config, profile = gather_inputs(
            next(iter(words), None), [*(settings or []), *words[1:]], profile_file
        )
        lists = dict(map(_read_list, only or []))
        with stderr.status("Searching.") as status:
            for event in stream_search(config, profile, goal, fix=locks, only=lists, trials=trials):
                status.update(f"{event['stage'].capitalize()}, {event['progress']:.0%}. Ctrl-C cancels.")
    if as_json:
        print_json(event["answer"])
    else:
        _print_answer(event["answer"], config, profile)


def _gather_locks(fix: list[str], words: list[str]) -> tuple[list[str], list[str]]:
    """The later names of `--fix a b` arrive among the arguments. Return all the names, and the other words."""
    for word in fix:
        if "=" in word:
            name = word.partition("=")[0]
            raise InputError(
                f"--fix takes names, not {quote(word)}. Set it with --set, and add --fix {quote(name)}."
            )
    more = [word for word in words if fix and NAMES.fullmatch(word) and not os.path.isfile(word)]  # noqa: PTH113
    names = [name for word in (*fix, *more) for name in word.replace(",", " ").split()]
    return names, [word for word in words if word not in more]


def _read_list(text: str) -> tuple[str, list[str]]:
    name, equals, values = text.partition("=")
    if not equals:
        raise InputError(f"{quote(text)} is not KNOB=A,B. Write it as in --only rollout_format=bf16,fp8.")
    return name, values.replace(",", " ").split()


def _print_answer(answer: Answer, start: Config, profile: Profile | None) -> None:
    stdout.print(answer["verdict"], style="bold")
    timed = answer["goal"]["target_reward"] is not None
    figures = ["tokens/s", *(["to target"] if timed else []), "risk", "margin"]
    columns = (Column(name, justify="right", no_wrap=True) for name in figures)
    table = Table("", *columns, Column("changes, for --set", overflow="fold"), box=None)
    for place, point in enumerate(answer["points"]):
        found = point["figures"]
        table.add_row(
            "" if place != answer["pick"] else "best" if answer["best"] else "nearest",
            f"{found['tokens_per_s']:,.0f}",
            *([spell_duration(found["time_to_reward_s"])] if timed else []),
            spell_risk(found["collapse_risk"]),
            f"{found['stability_margin']:.0%}",
            " ".join(f"{name}={spell(value)}" for name, value in point["changes"].items()) or "none",
        )
    stdout.print(f"\nThe frontier, from {answer['trials']:,} trials:")
    stdout.print(table)
    stdout.print()
    print_warnings(answer["frontier"][answer["pick"]]["warnings"])
    stdout.print(make_link(start.replace(**answer["points"][answer["pick"]]["knobs"]), profile))
