import pytest
from typer.testing import CliRunner

from halfbyte.app.cli import COMMANDS, app


@pytest.mark.parametrize("command", [[], *([command.__name__] for command in COMMANDS)], ids=str)
def test_help_shows_a_switch_without_a_value(command):
    shown = CliRunner().invoke(app, [*command, "--help"]).stdout
    assert "--help" in shown and "bool" not in shown.lower()
