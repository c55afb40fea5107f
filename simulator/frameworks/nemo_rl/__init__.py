"""NeMo RL."""

from ..common import Framework
from ..common.draft import Exporter
from .export import fill
from .logs import NemoLogs

FRAMEWORK = Framework(NemoLogs, Exporter("NeMo RL", "NVIDIA-NeMo/RL", "7ea279abfbeb", fill))
