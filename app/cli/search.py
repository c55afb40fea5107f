"""`halfbyte search`."""

from typing import Annotated, Any

import typer
from rich.table import Column, Table

from halfbyte.simulator import Config, InputError, Profile, make_link
from halfbyte.simulator.errors import quote
from halfbyte.simulator.result.words import spell_duration, spell_risk
from halfbyte.simulator.search import Answer, Goal, stream_search
from halfbyte.simulator.search.explore import USUAL_TRIALS

from .inputs import gather_inputs
from .options import Json, ProfileFile, Research, Settings, Source, print_json, refusals
from .report import print_standing_alarm, print_warnings, spell_knobs, stderr, stdout

MaxRisk = Annotated[
    str | None,
    typer.Option(
        metavar="R",
        help="The highest collapse risk allowed, from 0 to 1. By default, 5 points over synchronous BF16's.",
    ),
]
MaxRewardLoss = Annotated[
    str | None,
    typer.Option(
        metavar="SHARE", help="How much of synchronous BF16's final reward may be lost. By default 5%."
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
    int | None, typer.Option(help=f"Points to try. By default {USUAL_TRIALS}, or fewer for a very large run.")
]


def search(
    source: Source = None,
    settings: Settings = None,
    max_risk: MaxRisk = None,
    max_reward_loss: MaxRewardLoss = None,
    fix: Fix = None,
    only: Only = None,
    objective: Objective = None,
    target_reward: TargetReward = None,
    trials: TrialCount = None,
    research: Research = False,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Find the fastest configuration within limits on the risk of collapse and the loss of reward."""
    with refusals(as_json):
        objective = objective or ("throughput" if target_reward is None else "time_to_reward")
        typed: dict[str, Any] = {"max_risk": max_risk, "objective": objective, "target_reward": target_reward}
        typed["max_reward_loss"] = max_reward_loss
        goal = Goal(**typed)
        locks = read_locks(fix)
        config, profile = gather_inputs(source, settings, profile_file)
        print_standing_alarm(config, profile)
        lists = dict(map(read_list, only or []))
        with stderr.status("Searching.") as status:
            for event in stream_search(
                config, profile, goal, fix=locks, only=lists, trials=trials, research=research
            ):
                status.update(f"{event['stage'].capitalize()}, {event['progress']:.0%}. Ctrl-C cancels.")
    if as_json:
        print_json(event["answer"])
    else:
        _print_answer(event["answer"], config, profile)


def read_locks(fix: list[str] | None) -> list[str]:
    names = [name for word in fix or [] for name in word.replace(",", " ").split()]
    if pair := next((name for name in names if "=" in name), None):
        raise InputError(
            f"--fix takes names, not {quote(pair)}. Set it with --set, and add --fix {quote(pair.partition('=')[0])}."
        )
    return names


def read_list(text: str) -> tuple[str, list[str]]:
    name, equals, values = text.partition("=")
    if not equals:
        raise InputError(f"{quote(text)} is not KNOB=A,B. Write it as in --only rollout_format=bf16,fp8.")
    return name, values.replace(",", " ").split()


def _print_answer(answer: Answer, start: Config, profile: Profile | None) -> None:
    stdout.print(answer["verdict"], style="bold")
    pick = answer["points"][answer["pick"]]
    if pick["knobs"]:
        stdout.print(f"\n--set {spell_knobs(pick['knobs'])}")
    stdout.print(f"\nThe frontier, from {answer['trials']:,} trials:")
    stdout.print(_frontier_table(answer))
    stdout.print()
    print_warnings(answer["frontier"][answer["pick"]]["warnings"])
    stdout.print(make_link(start.replace(**pick["knobs"]), profile))


def _frontier_table(answer: Answer) -> Table:
    timed = answer["goal"]["target_reward"] is not None
    headings = ["tokens/s", "against yours\n(80% range)", *["to target"] * timed, "risk", "reward"]
    columns = (Column(name, justify="right", no_wrap=True) for name in headings)
    table = Table("", *columns, Column("for --set", overflow="fold"), box=None)
    for place, point in enumerate(answer["points"]):
        found, difference = point["figures"], point["difference"]
        table.add_row(
            "" if place != answer["pick"] else "best" if answer["best"] else "nearest",
            f"{found['tokens_per_s']:,.0f}",
            difference["words"].replace(" (", "\n(").replace(", too", "\ntoo") if difference else "",
            *[spell_duration(found["time_to_reward_s"])] * timed,
            spell_risk(found["collapse_risk"]),
            f"{found['final_reward']:.3f}",
            spell_knobs(point["knobs"]) or "nothing",
        )
    return table
