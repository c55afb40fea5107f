"""What the frameworks' folders share."""

from typing import NamedTuple

from ...logs.dialect import Dialect
from .draft import Exporter


class Framework(NamedTuple):
    logs: type[Dialect]
    exporter: Exporter | None = None
