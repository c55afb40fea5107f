"""`halfbyte plan`."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

import typer
from rich.table import Column, Table
from rich.text import Text

from halfbyte.simulator import Config, Profile, make_link
from halfbyte.simulator.plan import Answer, Question, read_question, stream_plan
from halfbyte.simulator.plan.planning import Event
from halfbyte.simulator.plan.words import plan_fields, spell_dates, spell_gain
from halfbyte.simulator.result.words import spell_risk
from halfbyte.simulator.search import Goal

from .inputs import gather_inputs
from .options import Json, ProfileFile, Research, Settings, Source, print_json, refusals
from .report import print_standing_alarm, print_warnings, spell_knobs, stderr, stdout
from .search import Fix, MaxRewardLoss, MaxRisk, Only, read_list, read_locks

Deadline = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="A duration such as 5d or 36h, or a date such as 2027-03-15."),
]
Budget = Annotated[str | None, typer.Option(metavar="USD", help="The most that the run may cost.")]
Prices = Annotated[
    list[str] | None,
    typer.Option(
        "--price", metavar="GPU=USD", help="A type to consider, and its price an hour. Takes several."
    ),
]
GpuTypes = Annotated[
    list[str] | None,
    typer.Option(
        "--gpu", metavar="GPU,GPU", help="Types to consider without prices. By default, the setting's."
    ),
]
Confidence = Annotated[
    str | None,
    typer.Option(metavar="P", help="The least chance of keeping deadline and budget. By default 80%."),
]
Minimize = Annotated[
    str | None,
    typer.Option(
        metavar="cost|gpus|time",
        help="By default, time for a budget alone, else cost, or with no prices GPUs.",
    ),
]
MaxGpus = Annotated[str | None, typer.Option(metavar="N", help="The most GPUs that you can get.")]
Begin = Annotated[
    str | None, typer.Option(metavar="DATE", help="When the run begins. By default, at the next full hour.")
]
NEXT_PAIR = re.compile(r"[, ]+(?=[a-zA-Z]\w*=)")  # In h100=2,50,h200=3,50.
HEADINGS = {
    "duration_s": "takes",
    "finish": "ends",
    "gpu_hours": "GPU-hours",
    "cost_usd": "costs",
    "on_time_chance": "on time",
    "within_budget_chance": "in budget",
}


def plan(
    context: typer.Context,
    source: Source = None,
    settings: Settings = None,
    deadline: Deadline = None,
    budget: Budget = None,
    prices: Prices = None,
    gpu_types: GpuTypes = None,
    confidence: Confidence = None,
    minimize: Minimize = None,
    max_gpus: MaxGpus = None,
    begin: Begin = None,
    max_risk: MaxRisk = None,
    max_reward_loss: MaxRewardLoss = None,
    fix: Fix = None,
    only: Only = None,
    research: Research = False,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Find the cheapest setup or the fewest GPUs for a deadline, or the soonest finish for a budget."""
    with refusals(as_json):
        locks = read_locks(fix)
        config, profile = gather_inputs(source, settings, profile_file)
        print_standing_alarm(config, profile)
        question = gather_question(config, context)
        lists = dict(map(read_list, only or []))
        goal = gather_goal(context)
        answer = follow(
            stream_plan(config, question, profile, goal=goal, fix=locks, only=lists, research=research)
        )
    if as_json:
        print_json(answer)
    else:
        _print_answer(answer, question, config, profile)


def gather_question(config: Config, context: typer.Context, gpu_types: Iterable[str] = ()) -> Question:
    """From the options that `plan` and `report` share. A price with no name is for the setting's GPU."""
    given = context.params
    pairs = (pair.rpartition("=") for text in given["prices"] or () for pair in NEXT_PAIR.split(text))
    named = [name.strip() for text in given["gpu_types"] or () for name in text.split(",") if name.strip()]
    return read_question(
        config,
        prices=[(name or None, usd) for name, _, usd in pairs],
        gpu_types=[*named, *gpu_types],
        **{
            name: given[name]
            for name in ("deadline", "budget", "confidence", "minimize", "max_gpus", "begin")
        },
    )


def gather_goal(context: typer.Context) -> Goal:
    return Goal(**{name: context.params[name] for name in ("max_risk", "max_reward_loss")})


def follow(events: Iterable[Event]) -> Answer:
    leader = ""
    with stderr.status("Planning.") as status:
        for event in events:
            if "leader" in event:
                leader = f" So far, {event['leader']['label']}."
            status.update(Text(f"Planning, {event['progress']:.0%}.{leader} Ctrl-C cancels."))
    return event["answer"]


def _print_answer(answer: Answer, question: Question, start: Config, profile: Profile | None) -> None:
    pick = answer["options"][answer["pick"]]
    stdout.print(answer["verdict"], style="bold")
    stdout.print(
        f"\nIt changes {spell_knobs(pick['changes']) or 'no other knob'}.", spell_gain(answer["gain"])
    )
    stdout.print()
    stdout.print(_options_table(answer))
    stdout.print()
    stdout.print("Ranges hold 80%.", spell_dates(question), *answer["unknowns"])
    print_warnings(answer["warnings"])
    stdout.print(make_link(start.replace(**pick["knobs"]), profile))


def _options_table(answer: Answer) -> Table:
    options: list[Any] = answer["options"]
    fields = plan_fields(options[answer["pick"]]["duration_s"])
    shown = [name for name in HEADINGS if options[0][name] is not None]
    columns = (Column(heading, justify="right") for heading in (*map(HEADINGS.__getitem__, shown), "risk"))
    table = Table(Column(overflow="fold"), *columns, box=None, pad_edge=False, padding=(0, 0, 0, 2))
    for place, option in enumerate(options):
        values = [fields[name].spell(option[name]) for name in shown]
        is_pick = place == answer["pick"]
        table.add_row(option["label"], *values, spell_risk(option["collapse_risk"]), style="bold" * is_pick)
        if is_pick:
            ranges = option["ranges"]
            for end, word in enumerate(("  from", "  to")):
                table.add_row(word, *(fields[n].spell(ranges[n][end]) if n in ranges else "" for n in shown))
    return table
