"""Real server processes: shared, killed and restarted, and behind the proxy that docs/server.md sets up."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from halfbyte.simulator import Config, make_link, parse_link, simulate
from tests.server import serving
from tests.simulator.custom_files import GPU, LENGTHS, QWEN3_MOE

pytestmark = pytest.mark.slow

OWN = Config(model=QWEN3_MOE, gpu=GPU, response_lengths=LENGTHS, steps=8)


def open_link(url):
    """As the page does it."""
    with httpx2.Client(base_url=url, trust_env=False, timeout=60) as http:
        knobs = http.post("api/link", content=make_link(OWN)).json()["config"]
        return http.post("api/simulate", json=knobs).json()


def test_a_shared_server_starts_no_jobs_and_loses_nothing_when_it_is_killed():
    with serving("--shared") as (process, url):
        assert (
            "starts no calibration" in httpx2.get(f"{url}api/calibration", trust_env=False).json()["refusal"]
        )
        before = open_link(url)
        process.kill()
    with serving(port=urlsplit(url).port):
        assert httpx2.get(f"{url}api/calibration", trust_env=False).json()["refusal"] is None
        assert open_link(url) == before == simulate(OWN)


@contextmanager
def documented_proxy(folder, worker_urls):
    """nginx on a free loopback port, with the manual's own configuration."""
    manual = (Path(__file__).parents[3] / "docs" / "server.md").read_text()
    site = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
    ports = (urlsplit(url).port for url in worker_urls)
    site = re.sub(r"127\.0\.0\.1:800\d", lambda _: f"127.0.0.1:{next(ports)}", site)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site = site.replace("listen 80;", f"listen 127.0.0.1:{port};")
    paths = "".join(
        f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off; {paths} {site} }}"
    )
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]) as proxy:
        try:
            url = f"http://127.0.0.1:{port}/halfbyte/"
            with httpx2.Client(transport=httpx2.HTTPTransport(retries=6), trust_env=False) as patient:
                patient.get(f"{url}api/health").raise_for_status()
            yield url
        finally:
            proxy.terminate()


@pytest.mark.skipif(not shutil.which("nginx"), reason="needs nginx")
def test_two_workers_serve_under_a_prefix_and_outlive_one_of_them(tmp_path):
    arguments = ("--shared", "--allow-host", "tools.example.com", "--set", "off_policy=3")
    with (
        serving(*arguments) as (first, first_url),
        serving(*arguments) as (_, second_url),
        documented_proxy(tmp_path, [first_url, second_url]) as url,
    ):
        page = httpx2.get(url.rstrip("/"), follow_redirects=True, trust_env=False)
        assert str(page.url).startswith(url) and parse_link(str(page.url)).config.off_policy == 3
        assert httpx2.get(f"{url}?v=1&view.x={'a' * 30_000}", trust_env=False).status_code == 200
        expected = simulate(OWN)
        assert open_link(url) == expected
        first.kill()
        assert [open_link(url) for _ in range(3)] == [expected] * 3
