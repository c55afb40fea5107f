"""Who may reach the server through a browser, and what the browser may then load."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from ipaddress import ip_address

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from halfbyte.simulator import InputError
from halfbyte.simulator.errors import quote

POLICY = (
    "default-src 'self'",
    "style-src 'self' 'unsafe-inline'",  # Plotly writes its own styles.
    "img-src 'self' data: blob:",  # It draws a PNG from an SVG that it holds in memory.
    "object-src 'none'",
    "base-uri 'none'",
    "form-action 'self'",
    "frame-ancestors 'none'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "strict-origin",  # The address holds a whole configuration.
}


class Guard:
    """Middleware that checks Host and Origin.

    Another site can point a name of its own at this server, so a name must be a known one. An address needs no
    such check. Another site's page can also send requests here, and then its Origin gives it away.
    """

    def __init__(self, app: ASGIApp, allowed_hosts: Sequence[str]) -> None:
        self.app = app
        self.allowed = [host_name(host) for host in allowed_hosts]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        fault = self._fault(scope) if scope["type"] == "http" else None
        answer = JSONResponse(InputError(fault).as_json(), status_code=403) if fault else self.app
        await answer(scope, receive, send_with_headers)

    def _fault(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name, listening_on = host_name(host), (scope.get("server") or ("",))[0]
        known = ("localhost", "*.localhost", listening_on, *self.allowed)
        if name and not _is_address(name) and not any(fnmatchcase(name, pattern) for pattern in known):
            return f"This server doesn't answer to the name {quote(name)}. Start it with --allow-host and that name."
        # A proxy may rewrite Host, so a name that was given in full is the page's own as well.
        if origin and origin.lower().partition("://")[2] != host and host_name(origin) not in self.allowed:
            return (
                f"This server answers its own page only, and not one at {quote(origin)}. "
                "If that is its address behind a proxy, start it with --allow-host and that name."
            )
        return None


def host_name(address: str) -> str:
    """Without a scheme, a port or a path."""
    host = address.strip().lower().rpartition("://")[2].partition("/")[0]
    return re.sub(r":\d*$", "", host).strip("[]").removesuffix(".")


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
