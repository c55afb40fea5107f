"""What the frameworks' folders share."""

from typing import NamedTuple

from ...logs.dialect import Dialect
from .table import Table


class Framework(NamedTuple):
    logs: type[Dialect]
    table: Table | None = None
