"""The fastest stable configuration, and maps of stability. docs/guide.md explains both.

Start reading at `stages`, then `explore`.
"""

from .answer import Answer
from .choices import SEARCHED_KNOBS
from .gain import split_gain
from .goal import Goal
from .stability_map import stream_map
from .stages import search, stream_search

__all__ = ["SEARCHED_KNOBS", "Answer", "Goal", "search", "split_gain", "stream_map", "stream_search"]
