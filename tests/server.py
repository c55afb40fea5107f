"""A real `halfbyte serve` on a free loopback port, for tests and benchmarks."""

import json
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def serving(*arguments, port=0, command=(sys.executable, "-m", "halfbyte.app"), **options):
    """Yields the process and its URL."""
    line = [*command, "serve", "--port", str(port), "--json", *arguments]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process, json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()
