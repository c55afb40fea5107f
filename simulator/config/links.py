"""Links: `/?v=1&name=value&...`. All their content is in the query, so the host doesn't matter."""

import base64
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from ..data import MODEL_REVISION
from ..errors import InputError, TooLargeError, quote, spell
from ..parsing.knobs import unique
from ..profile import Profile
from .config import Config
from .files import profile_from_bytes
from .pasting import pasted_pairs

LINK_VERSION = 1
DEFAULT_ORIGIN = "http://127.0.0.1:8000"
MAX_LINK_CHARACTERS = 2**15
MAX_PROFILE_BYTES = 2**16  # Unpacked.
MAX_PINS = 32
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
    knobs = config.explicit
    if config.gpu == "local" and profile and profile.gpu:
        knobs.pop("custom_gpu", None)  # The profile has the GPU.
    # `ends` promises the last entry, so a link that was cut short gives itself away, and yet can be edited by hand.
    query = {"v": str(LINK_VERSION), "ends": "rev", **dict(link_entries(knobs))}
    if profile is not None:
        query["profile"] = pack_profile(profile)
    query["rev"] = str(MODEL_REVISION)
    return f"{origin}/?{urlencode(query, safe=',')}"


def link_entries(knobs: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A table gets one entry for each field, as in `custom_gpu.memory_gib=96`, so that it stays editable."""
    for name, value in knobs.items():
        if isinstance(value, dict):
            yield from link_entries(value, f"{name}.")
        else:
            yield prefix + name, ",".join(map(spell, value)) if isinstance(value, list) else spell(value)


def is_link(text: str) -> bool:
    return "://" in text or "?" in text or text.startswith("v=")


def parse_link(text: str) -> Link:
    """Read a whole link, or only its query. Nothing is fetched."""
    if len(text) > MAX_LINK_CHARACTERS:
        raise TooLargeError(
            f"The link has {len(text):,} characters, past the limit of {MAX_LINK_CHARACTERS:,}. "
            "Paste the link alone, or make one with fewer pinned runs."
        )
    if not is_link(text):
        raise InputError(f"{quote(text)} is not a link. One looks like {DEFAULT_ORIGIN}/?v=1&off_policy=4.")
    pairs = pasted_pairs(text)
    knobs = unique(pair for pair in pairs if pair[0] != "pin")

    version, revision, packed = knobs.pop("v", "1"), knobs.pop("rev", None), knobs.pop("profile", None)
    if version != str(LINK_VERSION):
        way_out = "Update halfbyte to open it." if version.isdecimal() and version != "0" else COPY_AGAIN
        raise InputError(
            f"The link has version {quote(version)}, and this halfbyte reads {LINK_VERSION}. {way_out}"
        )
    if knobs.pop("ends", None) is not None and not revision:
        raise InputError(
            f"The link was cut short, so knobs may be missing and the last value may be wrong. {COPY_AGAIN} "
            "What is left opens without its &ends=rev.",
            knob="ends",
        )
    if revision is not None and not (revision.isdecimal() and len(revision) < 10):
        raise InputError(f"The link is damaged: rev is {quote(revision)}, not a number. {COPY_AGAIN}")
    profile = None if packed is None else _unpack_profile(packed)
    page = PageState(
        view=knobs.pop("view", None),
        tour=knobs.pop("tour", None),
        pins=_read_pins([pin for name, pin in pairs if name == "pin"]),
        options={
            name.removeprefix("view."): knobs.pop(name) for name in list(knobs) if name.startswith("view.")
        },
    )
    made_with = None if revision is None else int(revision)
    return Link(_read_knobs(knobs, made_with), profile, made_with, page)


def _read_knobs(knobs: dict[str, Any], revision: int | None) -> Config:
    """A release may add knobs and choices without a new revision, so any unknown name may be a newer one's."""
    try:
        return Config(**knobs)
    except InputError as error:
        is_newer = revision is not None and revision > MODEL_REVISION
        is_unknown = error.knob in knobs and error.knob not in Config.model_fields
        if is_unknown and (is_newer or "Did you mean" not in str(error)):
            message = (
                f"The link sets {quote(error.knob)}, which this halfbyte doesn't know. It most likely comes from a "
                "newer release: update halfbyte to open it."
            )
        elif is_newer or (is_unknown and revision is not None):
            message = f"{error} If a newer release made the link, update halfbyte to open it."
        else:
            raise
        raise InputError(message, knob=error.knob, fix=error.fix) from None


def _read_pins(queries: list[str]) -> list[dict[str, Any]]:
    if len(queries) > MAX_PINS:
        raise InputError(
            f"The link pins {len(queries)} runs, past the limit of {MAX_PINS}. Remove some.", knob="pin"
        )
    return [_read_pin(parse_qsl(query)) for query in queries]


def _read_pin(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """One that can't be read stays as it was written. It is refused when it is simulated, and spares the others."""
    try:
        return Config(**unique(pairs)).explicit
    except InputError:
        return dict(pairs)


def pack_profile(profile: Profile) -> str:
    """zlib's checksum is what reveals a link that was cut short or altered."""
    packed = zlib.compress(profile.model_dump_json(exclude={"details"}, exclude_none=True).encode(), level=9)
    return base64.urlsafe_b64encode(packed).decode().rstrip("=")


def _unpack_profile(text: str) -> Profile:
    inflater = zlib.decompressobj()
    digits = re.sub(r"[^-\w]", "", text, flags=re.ASCII)
    try:
        # zlib knows where it ends, so a word that got stuck to the link does no harm, nor does a lone last digit.
        packed = base64.urlsafe_b64decode(digits[: len(digits) - (len(digits) % 4 == 1)] + "===")
        content = inflater.decompress(packed, MAX_PROFILE_BYTES + 1)
    except zlib.error:
        content = b""
    if len(content) > MAX_PROFILE_BYTES:
        raise TooLargeError(
            f"The link's profile unpacks to over {MAX_PROFILE_BYTES >> 10} KiB, too large to be ours. "
            "Remove `&profile=...` to use the shipped profile.",
            knob="profile",
        )
    if not inflater.eof or not content:
        raise InputError(
            "The link's profile is damaged, most likely cut short. Copy the whole link again, "
            "or remove `&profile=...` to use the shipped profile.",
            knob="profile",
        )
    return profile_from_bytes(content, "The link's profile")
