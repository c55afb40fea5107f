"""NeMo RL."""

from ..common import Framework
from .keys import TABLE
from .logs import NemoLogs

FRAMEWORK = Framework(NemoLogs, TABLE)
