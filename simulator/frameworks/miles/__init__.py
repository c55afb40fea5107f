"""Miles, whose flags and logs are slime's."""

from ..common import Framework
from ..common.draft import Exporter
from .export import fill
from .logs import MilesLogs

FRAMEWORK = Framework(MilesLogs, Exporter("Miles", "radixark/miles", "31f1ca961a94", fill))
