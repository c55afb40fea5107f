"""RL frameworks, one folder each: reading their logs, and importing and exporting their launch arguments.

For search and Why, `runs_unchanged(config)` says whether `config.framework` starts a setting as it is, on whole
nodes, and `nearest_runnable(config)` gives the nearest that it does. Neither checks the trainer's memory.
`any_framework_runs(config)` says whether any has keys for a setting's formats and their corrections.

For a fit, `knobs_from_log(head)` gives the knobs that the start of a log prints, or None.
"""

from functools import partial

from ..logs import detection, following, logged_run, transport
from ..logs.dialect import Dialects
from .adjusting import any_framework_runs, nearest_runnable, runs_unchanged
from .export import Export, export
from .importing import Imported, import_launch, knobs_from_log
from .known import FRAMEWORKS, TABLES

DIALECTS = Dialects([each.logs for each in FRAMEWORKS.values()], knobs_from_log)

read_log = partial(detection.read_log, DIALECTS)
read_log_file = partial(detection.read_log_file, DIALECTS)
follow_path = partial(following.follow_path, DIALECTS)
follow_stream = partial(following.follow_stream, DIALECTS)
observe = partial(logged_run.observe, DIALECTS)
pack_reading = partial(transport.pack_reading, DIALECTS.names)
unpack_readings = partial(transport.unpack_readings, DIALECTS.names)

__all__ = [
    "TABLES",
    "Export",
    "Imported",
    "any_framework_runs",
    "export",
    "follow_path",
    "follow_stream",
    "import_launch",
    "knobs_from_log",
    "nearest_runnable",
    "observe",
    "pack_reading",
    "read_log",
    "read_log_file",
    "runs_unchanged",
    "unpack_readings",
]
