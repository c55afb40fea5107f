"""From forecasts to a decision: plans, sweeps, and a report to hand over. docs/guide.md explains them."""

from .answer import Answer, Plan
from .planning import plan, stream_plan
from .question import Question, read_question

__all__ = ["Answer", "Plan", "Question", "plan", "read_question", "stream_plan"]
