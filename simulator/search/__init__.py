"""The fastest stable configuration, and maps of stability. docs/guide.md explains both.

Start reading at `stages`, then `explore`.
"""

from .answer import Answer
from .choices import SEARCHED_KNOBS
from .goal import Goal
from .quick import best_setup, best_synchronous_bf16, split_gain
from .stability_map import stream_map
from .stages import search, stream_search

__all__ = [
    "SEARCHED_KNOBS",
    "Answer",
    "Goal",
    "best_setup",
    "best_synchronous_bf16",
    "search",
    "split_gain",
    "stream_map",
    "stream_search",
]
