"""The list of frameworks. A new one takes a folder and a line here."""

from . import areal, miles, nemo_rl, trl, verl

FRAMEWORKS = {
    "verl": verl.FRAMEWORK,
    "nemo-rl": nemo_rl.FRAMEWORK,
    "miles": miles.FRAMEWORK,
    "areal": areal.FRAMEWORK,
    "trl": trl.FRAMEWORK,
}

TABLES = {name: framework.table for name, framework in FRAMEWORKS.items() if framework.table}
