"""One file to hand over, which needs no server, network or script."""

from .content import MOST_SETTINGS, Options, Report, report_on_plan, report_on_settings
from .rendering import FORMATS, check_format, render, report_loss

__all__ = [
    "FORMATS",
    "MOST_SETTINGS",
    "Options",
    "Report",
    "check_format",
    "render",
    "report_loss",
    "report_on_plan",
    "report_on_settings",
]
