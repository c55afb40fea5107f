"""verl."""

from ..common import Framework
from .keys import TABLE
from .logs import VerlLogs

FRAMEWORK = Framework(VerlLogs, TABLE)
