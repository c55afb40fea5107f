"""The query of a link, as it arrives after mail, chat programs and terminals have handled it."""

import re
from urllib.parse import parse_qsl, unquote

ESCAPED_AMPERSAND = re.compile(r"&(?:amp(?:;|%3B)|#0*38;|#x0*26;)+|\\u0026", re.IGNORECASE)
# Mail filters and search engines put the whole link into a parameter of their own.
WRAPPED = re.compile(r"[?&](?:url|q|u|target)=(https?(?:%3A|:)[^&?]*?%3F[^&]*)", re.IGNORECASE)
TRACKING = re.compile(
    r"(utm|mtm|pk|mc|hsa|gad|vero|oly)_\w*|_\w+|\w*clid|[gw]braid|igsh(id)?|mkt_tok|si|ref(_\w+)?|trk\w*|usp|spm",
    re.IGNORECASE,
)
# A link that we made ends in one of these, so what follows it is the rest of a sentence.
OUR_ENDING = re.compile(r"&(rev=\d++|profile=[-\w]++|(view|tour|pin)[\w.]*=[^\s&]*+)(?![^&=]*[&=])", re.ASCII)
CLOSERS = " .,;:!?)]}>'\"`*~\u2019\u201d\u00bb\u2026\u3002\uff0c\uff09\uff01\uff1f"


def pasted_pairs(text: str) -> list[tuple[str, str]]:
    """Each name and value of the query, without what was added on the way."""
    text = re.sub(r"\n[ \t>]*", "", text.replace("\r", "").strip())  # Wrapped lines, maybe quoted in a reply.
    text = ESCAPED_AMPERSAND.sub("&", text)
    text = re.sub(r"\\([_&?=*.-])", r"\1", text)  # Escaped by Markdown or by a shell.
    if wrapped := WRAPPED.search(text):
        text = unquote(wrapped[1])

    start = re.search(r"\?(?=v(=|%3D))", text, re.IGNORECASE) or re.search(r"\?(?=\S)", text)
    query = text if text.startswith("v=") else text[start.end() :] if start else ""
    if "=" not in query:
        query = unquote(query)
    # The end of <link>, <link|label>, [link](link) or href="link", or a fragment.
    query = re.split(r'[>|"#]|\]\(', query, maxsplit=1)[0]
    if ending := OUR_ENDING.search(query):
        query = query[: ending.end()]
    # A profile can end in _, and so can italics.
    closers = CLOSERS + "_" if text.startswith("_") else CLOSERS
    query = re.sub(r" ?([&=]) ?", r"\1", " ".join(query.split())).rstrip(closers)
    query = re.sub(r"\?(?=\w+=)", "&", query)  # A tracker that took the link for one without a query.
    pairs = parse_qsl(query, keep_blank_values=True)
    return [(name, value) for name, value in pairs if not TRACKING.fullmatch(name)]
