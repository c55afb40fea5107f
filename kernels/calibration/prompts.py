"""The built-in prompts, and turning any prompt into tokens."""

from contextlib import suppress

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from .prompt_files import Prompt
from .rollouts import COMPLETION_TOKENS, MAX_POSITIONS_PER_BATCH

# With its completion, a prompt must fit in one batch: eager attention's memory grows with the square of that.
MAX_PROMPT_TOKENS = MAX_POSITIONS_PER_BATCH - COMPLETION_TOKENS
# Many chat templates put a long system message of their own in place of a missing one.
SYSTEM_MESSAGE = "Reason step by step."

# Short, since every pass pays for their tokens and none is scored.
PROMPTS = (
    "How many positive divisors of 7200 are perfect squares?",
    "Two dice are thrown. How likely is it that their product is even?",
    "Prove that the square of any odd integer is 1 modulo 8.",
    "Which rectangle with a perimeter of 36 has the largest area, and why?",
    "Find the remainder when 7^100 is divided by 13.",
    "One pipe fills a tank in 6 hours, another in 9. How long do both take?",
    "Find every real x for which x^4 + 4 = 5x^2.",
    "In how many ways can six people sit at a round table if two refuse to be neighbours?",
    "Integrate x^2 ln(x) from 1 to e.",
    "A triangle has sides 13, 14 and 15. Find its inradius.",
    "Show that there are infinitely many primes of the form 4k + 3.",
    "A fair coin is tossed until two heads come in a row. How many tosses are expected?",
    "Does the sum of n / 2^n converge, and if so, to what?",
    "A price rises by a fifth, then falls by a quarter to 54. What was it at first?",
    "Find the eigenvalues of the matrix with rows (2, 1) and (1, 2).",
    "How many zeros are at the end of 125 factorial?",
)


def encode_prompt(tokenizer: PreTrainedTokenizerBase, prompt: Prompt, system: str | None = None) -> list[int]:
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    # JSON can hold half of a surrogate pair, which tokenizers refuse.
    messages = [m | {"content": m["content"].encode(errors="replace").decode()} for m in messages]
    if not tokenizer.chat_template:
        text = "\n".join(message["content"] for message in messages)
        return list(tokenizer.encode(f"Problem: {text}\n{system}\nSolution:" if system else text))
    marks = (mark for mark in tokenizer.all_special_tokens if len(mark) > 2)
    if isinstance(prompt, str) and any(mark in prompt for mark in marks):  # It has been through a template.
        return list(tokenizer.encode(messages[0]["content"], add_special_tokens=False))

    # Some templates refuse a system message, or roles that don't alternate.
    merged = [{"role": "user", "content": "\n\n".join(message["content"] for message in messages)}]
    opening = [{"role": "system", "content": system}] if system else []
    for attempt in (opening + messages, merged):
        with suppress(TemplateError):
            chat = tokenizer.apply_chat_template(attempt, add_generation_prompt=True, tokenize=False)
            return list(tokenizer.encode(str(chat), add_special_tokens=False))
    return list(tokenizer.encode(merged[0]["content"]))


def shorten(ids: list[int], limit: int) -> list[int]:
    """The middle goes, since the template's opening and its cue to answer are at the ends."""
    return ids if len(ids) <= limit else ids[: limit // 2] + ids[limit // 2 - limit :]
