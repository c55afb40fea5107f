"""`halfbyte serve`: find a port, and run the web server on it."""

import errno
import socket

import uvicorn

from halfbyte.simulator import Config, InputError, Profile

from .routes import create_app

DEFAULT_PORTS = range(8000, 8020)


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


def run_server(listener: socket.socket, config: Config, profile: Profile | None) -> None:
    uvicorn.Server(uvicorn.Config(create_app(config, profile), log_level="warning")).run([listener])
