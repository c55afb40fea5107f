"""The templates, and the escaping that keeps users' text from being read as markup."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ...errors import InputError, quote
from ...writing import is_sealed, seal
from .charts import draw_charts
from .content import Report
from .mermaid import write_charts

FORMATS = {"html": "report.html", "markdown": "report.md"}
SEAL = "<!-- Written by halfbyte report, checksum {:08x}. -->\n"
# An underscore within a word marks nothing up. The last two would make a bare address a link.
MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>|&#~$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.", re.IGNORECASE)
LIST_MARKER = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)](?= |$))")


def check_format(format_: object) -> str:
    if not isinstance(format_, str) or format_ not in FORMATS:
        raise InputError(
            f"format can't be {quote(format_)}. Choose from {', '.join(FORMATS)}.", knob="format"
        )
    return format_


def render(report: Report, format_: str = "html") -> str:
    template = _environment(format_).get_template(FORMATS[format_])
    text = template.render(
        report=report, charts=draw_charts(report) if format_ == "html" else write_charts(report)
    )
    return seal(text.encode(errors="replace").decode(), SEAL)


def report_loss(content: bytes) -> str | None:
    """For `Output`."""
    return None if is_sealed(content, SEAL) else "is not a report as halfbyte wrote it"


@cache
def _environment(format_: str) -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=format_ == "html",
        finalize=None if format_ == "html" else _as_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["fenced"] = _fenced
    return environment


def _as_markdown(value: object) -> str:
    """Applied to everything that the template prints, unless it is marked safe."""
    if isinstance(value, Markup):
        return value
    text = MARKDOWN_SIGNS.sub(r"\\\g<0>", " ".join(str(value).split()))
    return LIST_MARKER.sub(r"\1\\\2", text) if re.match(r"\d*[-+=.)]+( |$)", text) else text


def _fenced(code: str, language: str = "sh") -> Markup:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return Markup(f"{fence}{language}\n{code}\n{fence}")
