"""verl."""

from ..common import Framework
from ..common.draft import Exporter
from .export import fill
from .logs import VerlLogs

FRAMEWORK = Framework(VerlLogs, Exporter("verl", "verl-project/verl", "1dda039b9c63", fill))
