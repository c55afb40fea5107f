"""`key=value` arguments, as Hydra's override grammar reads them for verl and NeMo RL."""

import re

# With a slash, it can't pass for a number or for null.
PLAIN_PATH = re.compile(r"[\w.\-]*/[\w./\-]*", re.ASCII)


def hydra_text(text: str) -> str:
    """A user's text as one string, with no list, sweep or interpolation in it."""
    if PLAIN_PATH.fullmatch(text):
        return text
    # Two readers undo this in turn. For each, backslashes count only before what they could escape.
    inert = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    escaped = re.sub(r'(\\*)("|\Z)', lambda found: 2 * found[1] + (found[2] and '\\"'), inert)
    return f'"{escaped}"'
