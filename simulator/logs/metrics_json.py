"""A dump of TensorBoard's metrics: `{"metric": {"7": value}}`.

It is scanned, not parsed, so that it needn't fit in memory and a file that was cut off still counts.
"""

import re
from collections.abc import Iterable

from ..pacing import paced
from .numerals import read_printed
from .reading import CUT_OFF, NO_NUMBER, Collector

KIND = "metrics JSON"
PREAMBLE = r"(?:[^{]{0,200}\n)?\s{0,999}+"  # A few lines of title, comment or code fence, if any.
OPENING = re.compile(PREAMBLE + r'\{\s*"[^"]{1,200}"\s*:\s*\{\s*(?:"\d+"\s*:|\})')
ENTRY = re.compile(r'"([^"\n]{1,200})"\s{0,99}:\s{0,99}(?:\{|"?([\w.+-]{1,64})"?(?=[\s,}]))')


def is_metrics_json(head: str) -> bool:
    return OPENING.match(head) is not None


def read_metrics_json(blocks: Iterable[str], collector: Collector) -> None:
    metric, line, ending = None, 1, ""
    for block in blocks:
        counted_to = 0
        for entry in paced(ENTRY.finditer(block)):
            key, text = entry.groups()
            if text is None:
                metric = collector.names.recognise(key.replace("\\/", "/"))
            elif metric and key.isdecimal():
                line += block.count("\n", counted_to, entry.start())
                counted_to = entry.start()
                if (value := read_printed(text)) is None:
                    collector.skip(line, NO_NUMBER)
                else:
                    collector.add(KIND, line, int(key), {metric: value})
        line += block.count("\n", counted_to)
        ending = block.rstrip("` \n")[-1:] or ending
    if ending != "}":
        collector.skip(line, CUT_OFF)
