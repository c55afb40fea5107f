"""What every command does before its own code runs."""

import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperOption

from halfbyte.simulator import InputError
from halfbyte.simulator.writing import is_standard_output

from .inputs import is_pasted
from .options import refusals

PAIR_OPTIONS = ("--set", "--over", "--price", "--only")
PAIR = re.compile(r"(?!v=)[^\s/?:=]+=")  # And not a path or a link.
NAMES = re.compile(r"\w[\w,-]*")


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Click has no syntax for an option that takes several words, as in `--set a=1 b=2`."""
        options = [each for each in self.params if isinstance(each, TyperOption) and not each.is_flag]
        valued = {name for option in options for name in option.opts}
        return super().parse_args(ctx, list(repeat_options(args, valued)) if "--set" in valued else args)

    def invoke(self, ctx: Any) -> Any:
        """A file that goes to standard output has it to itself, so the command's own words go to standard error."""
        out = ctx.params.get("out") or ctx.params.get("trace_file")
        if not (out and is_standard_output(Path(out))):
            return super().invoke(ctx)
        if ctx.params["as_json"]:
            with refusals(as_json=True):
                raise InputError(f"{out} and --json would both write to standard output. Leave one out.")
        with redirect_stdout(sys.stderr):
            return super().invoke(ctx)


def repeat_options(arguments: list[str], valued: Collection[str]) -> Iterator[str]:
    """A loose pair belongs to the latest option that takes pairs, or else to `--set`, and a loose name to `--fix`.

    `valued` names the options that take a value. A word that names a file stays an argument.
    """
    words, pair_option, has_fix = iter(arguments), "--set", False
    for word in words:
        if word.startswith("--"):
            option = word.partition("=")[0]
            pair_option = option if option in PAIR_OPTIONS else pair_option
            has_fix |= option == "--fix"
        # os.path, because Path's own methods raise on a very long name.
        elif PAIR.match(word) and not os.path.exists(word) and not is_pasted(word):  # noqa: PTH110
            yield pair_option
        elif has_fix and NAMES.fullmatch(word) and not os.path.isfile(word):  # noqa: PTH113
            yield "--fix"
        yield word
        if word == "--":
            yield from words
        elif word in valued:
            yield from islice(words, 1)
