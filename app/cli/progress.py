"""How the commands report progress, on standard error."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rich.progress import Progress, TextColumn

from .report import stderr


@contextmanager
def progress_bar(label: str, total: int | None, *, shown: bool = True) -> Iterator[Callable[..., None]]:
    """Gives `Progress.update` for the one task. Only a terminal sees the bar."""
    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
    hidden = not (shown and stderr.is_terminal)
    with Progress(*columns, console=stderr, transient=True, redirect_stdout=False, disable=hidden) as bar:
        yield partial(bar.update, bar.add_task(label, total=total))


def print_progress(report: dict[str, Any]) -> None:
    """For `--progress`."""
    print(json.dumps(report), file=sys.stderr, flush=True)
