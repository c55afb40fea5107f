import pytest
from typer.testing import CliRunner

from halfbyte.app.cli import app


@pytest.mark.parametrize("command", [[], *([command.name] for command in app.registered_commands)], ids=str)
def test_help_shows_a_switch_without_a_value(command):
    shown = CliRunner().invoke(app, [*command, "--help"]).stdout
    assert "--help" in shown and "bool" not in shown.lower()
