"""RL frameworks, one folder each: reading their logs, and importing and exporting their launch arguments.

For search and Why, `framework_fixes(config)` gives what must change for `config.framework` to start a setting on
whole nodes, and `first_objection(config)` says why. Neither checks the trainer's memory.
`any_framework_runs(config)` says whether any has keys for a setting's formats and their corrections.

For a fit, `knobs_from_log(head)` gives the knobs that the start of a log prints, or None.
"""

from functools import partial

from ..logs import detection, following, logged_run, transport
from ..logs.dialect import Dialects
from .adjusting import RESEARCH_CORRECTIONS, any_framework_runs, first_objection, framework_fixes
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
    "RESEARCH_CORRECTIONS",
    "TABLES",
    "Export",
    "Imported",
    "any_framework_runs",
    "export",
    "first_objection",
    "follow_path",
    "follow_stream",
    "framework_fixes",
    "import_launch",
    "knobs_from_log",
    "observe",
    "pack_reading",
    "read_log",
    "read_log_file",
    "unpack_readings",
]
