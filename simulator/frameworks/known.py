"""The list of frameworks. A new one takes a folder and a line here."""

from ..logs.dialect import Dialects
from . import miles, nemo_rl, verl

FRAMEWORKS = {
    "verl": verl.FRAMEWORK,
    "nemo-rl": nemo_rl.FRAMEWORK,
    "miles": miles.FRAMEWORK,
}

TABLES = {name: framework.table for name, framework in FRAMEWORKS.items() if framework.table}
DIALECTS = Dialects(
    [each.logs for each in FRAMEWORKS.values()], unread={"StatsLogger": "AReaL's console log"}
)
