"""`halfbyte serve`: find a port, and run the web server on it."""

import errno
import json
import socket
from ipaddress import ip_address
from typing import Annotated

import typer

from halfbyte import simulator
from halfbyte.simulator import InputError
from halfbyte.simulator.config.links import MAX_LINK_CHARACTERS

from .inputs import gather_inputs
from .options import Json, ProfileFile, Settings, Source, refusals
from .report import stderr

DEFAULT_PORTS = range(8000, 8020)
IDLE_CONNECTION_S = 75  # Longer than a proxy keeps one, so that it never sends into one that is closing.
SHUTDOWN_S = 10


def serve(
    source: Source = None,
    settings: Settings = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default, the first free from 8000.")
    ] = None,
    shared: Annotated[
        bool, typer.Option("--shared", help="Serve a team: start no calibration or lab jobs.")
    ] = False,
    allowed_hosts: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-host", metavar="NAME", help="A name at which browsers reach it. Repeat it for more."
        ),
    ] = None,
    calibration_models: Annotated[
        list[str] | None,
        typer.Option("--calibration-model", metavar="NAME", help="A model that the page may calibrate on."),
    ] = None,
    profile_file: ProfileFile = None,
    as_json: Json = False,
) -> None:
    """Serve the page."""
    import uvicorn  # Only this command pays for importing the web stack.

    from ..server.routes import create_app

    with refusals(as_json):
        config, profile = gather_inputs(source, settings, profile_file)
        listener, origin = listen(host, port)
    names = [name for given in allowed_hosts or [] for name in given.split(",") if name.strip()]
    is_loopback = ip_address(listener.getsockname()[0]).is_loopback
    app = create_app(
        config,
        profile,
        # A further name means a proxy in front, and so other people, even on loopback.
        may_calibrate=is_loopback and not shared and not names,
        calibration_models=calibration_models or [],
        allowed_hosts=names if is_loopback else [*names, *_machine_names(host)],
    )
    # Connections that arrive meanwhile wait on the open socket.
    stderr.print("Warming up. The first start compiles the engine, which takes about 20 seconds.")
    simulator.simulate(simulator.Config())
    url = simulator.make_link(config, profile, origin) if config.explicit or profile else f"{origin}/"
    print(json.dumps({"url": url}) if as_json else f"halfbyte is at {url}", flush=True)
    options = uvicorn.Config(
        app,
        log_level="warning",
        timeout_keep_alive=IDLE_CONNECTION_S,
        timeout_graceful_shutdown=SHUTDOWN_S,
        h11_max_incomplete_event_size=2 * MAX_LINK_CHARACTERS,
    )
    uvicorn.Server(options).run([listener])


def listen(host: str, port: int | None) -> tuple[socket.socket, str]:
    """Return a listening socket, and the origin at which a browser on this machine reaches it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in DEFAULT_PORTS if port is None else [port]:
        try:
            listener = socket.create_server((host, candidate), family=family)
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                continue
            raise InputError(
                f"Can't listen on {host}, port {candidate}: {error.strerror}. Choose another --host or --port."
            ) from None
        # asyncio sets this only on sockets of its own, and without it an answer can wait 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        return listener, f"http://{name}:{listener.getsockname()[1]}"
    raise InputError(f"Port {candidate} is in use. Stop what listens there, or choose another --port.")


def _machine_names(host: str) -> list[str]:
    name = socket.gethostname()
    return [host, name, name.partition(".")[0], f"{name}.local"]
