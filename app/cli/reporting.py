"""`halfbyte report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from halfbyte.simulator import Config, InputError, Profile
from halfbyte.simulator.config.files import files_read
from halfbyte.simulator.config.links import DEFAULT_ORIGIN
from halfbyte.simulator.plan import stream_plan
from halfbyte.simulator.plan.report import (
    Options,
    check_format,
    render,
    report_loss,
    report_on_plan,
    report_on_settings,
)
from halfbyte.simulator.writing import Output

from .export import ModelPath
from .inputs import gather_inputs
from .options import Json, ProfileFile, Research, Settings, print_json, refusals
from .plan import (
    Begin,
    Budget,
    Confidence,
    Deadline,
    GpuTypes,
    MaxGpus,
    Minimize,
    Prices,
    follow,
    gather_goal,
    gather_question,
)
from .report import stderr, stdout
from .search import Fix, MaxRewardLoss, MaxRisk, Only, read_list, read_locks

Sources = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[FILE or LINK ...]", help="Settings, to compare with the first. --set changes all."
    ),
]
Out = Annotated[Path | None, typer.Option("--out", help="The file to write.")]
Format = Annotated[
    str | None,
    typer.Option("--format", metavar="html|markdown", help="By default HTML, unless --out ends in .md."),
]
Asked = Annotated[
    str | None, typer.Option("--question", help="The question in your own words, as the title.")
]
Framework = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="For the launch command. By default the setting's, or the nearest."),
]
Origin = Annotated[str, typer.Option(metavar="URL", help="The server that its links open.")]
Planned = Annotated[
    bool, typer.Option("--plan", help="Report on a plan from one setting, with plan's options.")
]


def report(
    context: typer.Context,
    sources: Sources = None,
    settings: Settings = None,
    out: Out = None,
    format_: Format = None,
    asked: Asked = None,
    framework: Framework = None,
    model_path: ModelPath = None,
    origin: Origin = DEFAULT_ORIGIN,
    planned: Planned = False,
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
    """Write one file to hand over: a recommendation, with its comparison, evidence and launch command."""
    with refusals(as_json):
        if out is None:
            raise InputError("A report needs a file. Add --out report.html.")
        if not planned and (fix or only or research or gpu_types or max_gpus):
            raise InputError("--fix, --only, --research, --gpu and --max-gpus shape a plan. Add --plan.")
        format_ = check_format(
            format_ or ("markdown" if out.suffix.lower() in (".md", ".markdown") else "html")
        )
        options = Options(origin, asked, framework, model_path)
        locks = read_locks(fix)
        with files_read() as inputs:
            configs, profile = _gather_settings(sources or [None], settings, profile_file)
        output, goal = Output("--out", out, report_loss, inputs), gather_goal(context)
        if planned:
            if len(configs) > 1:
                raise InputError("A plan starts from one setting. Give one, or leave out --plan.")
            start, lists = configs[0], dict(map(read_list, only or []))
            question = gather_question(start, context)
            events = stream_plan(
                start, question, profile, goal=goal, fix=locks, only=lists, research=research
            )
            written = report_on_plan(start, follow(events), question, profile, options)
        else:
            question = gather_question(configs[0], context, [config.gpu for config in configs])
            with stderr.status("Comparing."):
                written = report_on_settings(configs, question, profile, goal, options)
        output.write(render(written, format_))
    if as_json:
        print_json({"out": str(out), "format": format_, **written.as_json()})
    else:
        stdout.print(written.recommendation, style="bold")
        stdout.print(*written.reasons, sep="\n")
        stderr.print(f"Wrote {out}.")


def _gather_settings(
    sources: Sequence[str | None], settings: list[str] | None, profile_file: Path | None
) -> tuple[list[Config], Profile | None]:
    found = [gather_inputs(source, settings, profile_file) for source in sources]
    profile = found[0][1]
    if any(other != profile for _, other in found):
        raise InputError(
            "These settings come with different profiles, and a comparison needs one. Name it with --profile."
        )
    return [config for config, _ in found], profile
