"""Miles, whose flags and logs are slime's."""

from ..common import Framework
from .keys import TABLE
from .logs import MilesLogs

FRAMEWORK = Framework(MilesLogs, TABLE)
