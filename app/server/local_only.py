"""Who may start work that takes over the serving machine: its own page, opened at loopback, and nobody else."""

import re
from typing import NamedTuple

from fastapi import HTTPException, Request

LOOPBACK_HOST = re.compile(r"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host")


class OwnPageOnly(NamedTuple):
    work: str
    way_out: str

    def refusal(self, request: Request) -> str | None:
        """Why this client won't be allowed. A GET has no Origin, so that is left to `require`."""
        if not request.app.state.may_calibrate:
            return f"This server is open to others, so it starts no {self.work}. {self.way_out}"
        # Any other name that leads here is a proxy's, or a site's that has pointed its DNS at loopback.
        is_direct = not any(name in request.headers for name in PROXY_HEADERS)
        if not (is_direct and LOOPBACK_HOST.fullmatch(request.headers.get("host", ""))):
            return f"Only a page opened at localhost may start a {self.work}. {self.way_out}"
        return None

    def require(self, request: Request) -> None:
        if refusal := self.refusal(request):
            raise HTTPException(403, refusal)
        if request.headers.get("origin") != f"http://{request.headers['host']}":
            raise HTTPException(
                403, f"Only this server's own page may start or cancel a {self.work}. {self.way_out}"
            )
