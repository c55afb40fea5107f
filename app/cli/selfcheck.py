"""`halfbyte selfcheck`: the kernels against their references on the local GPU. Exits with 1 if one differs."""

from typing import Annotated

import typer

from halfbyte.simulator import InputError

from .options import Json, needing_torch, print_json, refusals
from .report import stderr, stdout


def selfcheck(
    device: Annotated[str, typer.Option(help="The GPU to check, such as cuda:1.")] = "cuda",
    as_json: Json = False,
) -> None:
    """Compare every kernel with its reference on this machine's GPU, and time it."""
    with refusals(as_json):
        with needing_torch("The self-check"):
            from halfbyte.kernels import selfcheck as kernels
        try:
            with stderr.status("Starting") as status:
                report = kernels.selfcheck(device, status.update if stderr.is_terminal else stderr.print)
        except kernels.SelfcheckError as error:
            raise InputError(str(error)) from None
    if as_json:
        print_json(report)
    else:
        stdout.print(kernels.as_text(report))
    raise typer.Exit(0 if report["passed"] else 1)
