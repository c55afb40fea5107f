"""Runs the guide's `console` blocks, and writes their output into it: `make docs`.

A block shows as many paragraphs of the output as it has now.
"""

import re
import shlex
import shutil
import textwrap
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from typer.testing import CliRunner

from halfbyte.app.cli import app

GUIDE = Path(__file__).with_name("guide.md")
BLOCK = re.compile(r"```console\n\$ halfbyte ((?:.*\\\n)*.*)\n((?s:.*?))```")
WIDTH = 110


def refresh(block: re.Match[str]) -> str:
    command, shown = block.groups()
    with TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(GUIDE.parent, "docs")
        outcome = CliRunner().invoke(app, shlex.split(command.replace("\\\n", "")), catch_exceptions=False)
    if outcome.exit_code:
        raise RuntimeError(f"The guide's `halfbyte {command}` failed: {outcome.stderr}")
    paragraphs = outcome.stdout.split("\n\n")[: shown.count("\n\n") + 1]
    lines = "\n\n".join(paragraphs).replace("\N{NO-BREAK SPACE}", " ").splitlines()
    wrapped = "\n".join(textwrap.fill(line, WIDTH, break_on_hyphens=False) for line in lines)
    return f"```console\n$ halfbyte {command}\n{wrapped}\n```"


if __name__ == "__main__":
    GUIDE.write_text(BLOCK.sub(refresh, GUIDE.read_text(encoding="utf-8")), encoding="utf-8")
