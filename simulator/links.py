"""Links: `/?v=1&name=value&...`. All their content is in the query, so the host doesn't matter."""

import base64
import zlib
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from .config import Config
from .constants import MODEL_REVISION
from .errors import InputError, quote, spell
from .files import profile_from_bytes, unique
from .profile import Profile

LINK_VERSION = 1
DEFAULT_ORIGIN = "http://127.0.0.1:8000"
MAX_PROFILE_BYTES = 2**16
COPY_AGAIN = "Copy the whole link again."


class PageState(NamedTuple):
    """What a link says about the page, beside the knobs. No result depends on it."""

    view: str | None
    tour: str | None
    pins: list[dict[str, Any]]  # The knobs of each pinned run.
    options: dict[str, str]  # From `view.NAME=TEXT`, by NAME.


class Link(NamedTuple):
    config: Config
    profile: Profile | None  # None is the shipped profile.
    model_revision: int | None  # Of the halfbyte that made the link, if it says.
    page: PageState

    @property
    def notice(self) -> str | None:
        if self.model_revision in (None, MODEL_REVISION):
            return None
        return (
            f"This link was made with revision {self.model_revision} of the model, and this is revision "
            f"{MODEL_REVISION}. The knobs are the same, but the results may differ from the sender's."
        )


def make_link(config: Config, profile: Profile | None = None, origin: str = DEFAULT_ORIGIN) -> str:
    query = {"v": str(LINK_VERSION), **{name: spell(value) for name, value in config.explicit.items()}}
    query["rev"] = str(MODEL_REVISION)
    if profile is not None:
        query["profile"] = pack_profile(profile)
    return f"{origin}/?{urlencode(query)}"


def is_link(text: str) -> bool:
    return "://" in text or "?" in text or text.startswith("v=")


def parse_link(text: str) -> Link:
    """Read a whole link, or only its query. Nothing is fetched."""
    if not is_link(text):
        raise InputError(f"{quote(text)} is not a link. One looks like {DEFAULT_ORIGIN}/?v=1&off_policy=4.")
    # Terminals and mail wrap long links, and no value holds a space.
    address = "".join(text.split()).strip("<>").partition("#")[0]
    query = address.partition("?")[2] if not address.startswith("v=") else address
    pairs = parse_qsl(query, keep_blank_values=True)
    knobs = unique(pair for pair in pairs if pair[0] != "pin")
    page = PageState(
        view=knobs.pop("view", None),
        tour=knobs.pop("tour", None),
        pins=[Config(**unique(parse_qsl(pin))).explicit for name, pin in pairs if name == "pin"],
        options={
            name.removeprefix("view."): knobs.pop(name) for name in list(knobs) if name.startswith("view.")
        },
    )

    version, revision, packed = knobs.pop("v", "1"), knobs.pop("rev", None), knobs.pop("profile", None)
    if version != str(LINK_VERSION):
        way_out = "Update halfbyte to open it." if version.isdecimal() and version != "0" else COPY_AGAIN
        raise InputError(
            f"The link has version {quote(version)}, and this halfbyte reads {LINK_VERSION}. {way_out}"
        )
    if revision is not None and not (revision.isdecimal() and len(revision) < 10):
        raise InputError(f"The link is damaged: rev is {quote(revision)}, not a number. {COPY_AGAIN}")
    profile = None if packed is None else _unpack_profile(packed)
    return Link(Config(**knobs), profile, None if revision is None else int(revision), page)


def pack_profile(profile: Profile) -> str:
    """zlib's checksum is what reveals a link that was cut short or altered."""
    packed = zlib.compress(profile.model_dump_json(exclude={"details"}, exclude_none=True).encode(), level=9)
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def _unpack_profile(text: str) -> Profile:
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(base64.urlsafe_b64decode(text + "==="), MAX_PROFILE_BYTES)
    except (ValueError, zlib.error):
        content = b""
    if not inflater.eof or not content:
        raise InputError(
            "The link's profile is damaged, most likely cut short. Copy the whole link again, "
            "or remove `&profile=...` to use the shipped profile.",
            knob="profile",
        )
    return profile_from_bytes(content, "The link's profile")
