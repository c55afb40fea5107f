"""RL frameworks, one folder each: reading their logs, and exporting a configuration as their arguments."""

from functools import partial

from ..logs import detection, logged_run, transport
from .export import Export, export
from .known import DIALECTS, EXPORTERS

read_log = partial(detection.read_log, DIALECTS)
read_log_file = partial(detection.read_log_file, DIALECTS)
observe = partial(logged_run.observe, DIALECTS)
pack_reading = partial(transport.pack_reading, DIALECTS.names)
unpack_readings = partial(transport.unpack_readings, DIALECTS.names)

__all__ = [
    "EXPORTERS",
    "Export",
    "export",
    "observe",
    "pack_reading",
    "read_log",
    "read_log_file",
    "unpack_readings",
]
