"""AReaL, of which only the logs are read."""

from ..common import Framework
from .logs import ArealLogs

FRAMEWORK = Framework(ArealLogs)
