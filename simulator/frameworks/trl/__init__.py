"""TRL, of which only the logs are read."""

from ..common import Framework
from .logs import TrlLogs

FRAMEWORK = Framework(TrlLogs)
