"""The fastest stable configuration, and maps of stability. docs/guide.md explains both.

Start reading at `run`, then `explore`.
"""

from .answer import Answer
from .goal import Goal
from .space import SEARCHED_KNOBS
from .stability_map import stream_map
from .stages import search, stream_search

__all__ = ["SEARCHED_KNOBS", "Answer", "Goal", "search", "stream_map", "stream_search"]
