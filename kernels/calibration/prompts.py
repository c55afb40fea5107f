"""The built-in prompts. They are short and of similar length, since prompt tokens cost time unscored."""

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

# Many chat templates put a long system message of their own in place of a missing one.
SYSTEM_MESSAGE = "Reason step by step."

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


def encode_prompts(tokenizer: PreTrainedTokenizerBase) -> list[list[int]]:
    return [_encode(tokenizer, prompt) for prompt in PROMPTS]


def _encode(tokenizer: PreTrainedTokenizerBase, prompt: str) -> list[int]:
    if not tokenizer.chat_template:
        return list(tokenizer.encode(f"Problem: {prompt}\n{SYSTEM_MESSAGE}\nSolution:"))
    messages = [{"role": "system", "content": SYSTEM_MESSAGE}, {"role": "user", "content": prompt}]
    try:
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    except TemplateError:  # Some templates refuse a system message.
        text = tokenizer.apply_chat_template(messages[1:], add_generation_prompt=True, tokenize=False)
    return list(tokenizer.encode(str(text), add_special_tokens=False))
