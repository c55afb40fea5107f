"""The importer's time and memory on files made to hurt it, and on damaged ones."""

import random
import resource
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from halfbyte.simulator import InputError
from halfbyte.simulator.frameworks import import_launch
from halfbyte.simulator.frameworks.sources import is_launch_file

SAMPLES = Path(__file__).parents[1] / "tests/simulator/frameworks/launch_files"
SIZES = (2**15, 125_000, 250_000, 2**20)  # With those just under the limits, where the most is read.
MUTANTS = 1500
RUN = "\npython -m verl.trainer.main_ppo data.train_batch_size=$a\n"
GRPO = "grpo:\n  num_prompts_per_step: ${a0}\n"
PIECES = (
    *"\"'`$\\(){}[]#=:;&|<>\n-",
    "${",
    "$((",
    "<<E\n",
    "fi",
    "null",
    "-1",
    "0",
    "1e99",
    "*a",
    "&a ",
    "\u00e9",
)


def repeated(part: str, start: str = "", end: str = RUN) -> Callable[[int], str]:
    return lambda size: start + part * (size // len(part)) + end


HOSTILE: dict[str, Callable[[int], str]] = {
    "doubling.sh": repeated("a=$a$a\n", "a=xy\n"),
    "arrays.sh": repeated('a+=("${a[@]}")\n', "a=(x)\n"),
    "replacing.sh": repeated("a=${a//x/$a}\n", "a=xx\n"),
    "trimming.sh": repeated("b=${a##*x*x*x*y}\n", f"a={'x' * 390}\n"),
    "powers.sh": repeated("a=$((a**a))\n", "a=9\n"),
    "references.sh": lambda _: "a=b+b; b=a+a; a=$((a))" + RUN,
    "recursion.sh": lambda _: "f() { f; f; f; }; f" + RUN,
    "eval.sh": lambda _: 'a=\'eval "$a"; eval "$a"\'; eval "$a"' + RUN,
    "loops.sh": lambda _: "for ((i=0;;i++)); do " * 8 + ":" + "; done" * 8 + RUN,
    "branches.sh": repeated("if x; then a+=(b); fi\n"),
    "doubts.sh": repeated("x && b=1\n", "a=x\n" + 'a="$a $a"\n' * 13),
    "words.sh": repeated("a.b=1 ", RUN.rstrip() + " ", ""),
    "prefixes.sh": repeated("a=1 "),
    "lists.sh": repeated("a&&"),
    "pipes.sh": repeated("a|"),
    "pipeline.sh": lambda _: RUN + "a|" * 1000,
    "conditions.sh": repeated("a||", end=""),
    "substitutions.sh": repeated("$("),
    "quotes.sh": repeated('${a:-"'),
    "documents.sh": repeated("cat <<E "),
    "errors.sh": repeated(') ( } fi "'),
    "spaces.sh": repeated(" ", "\\"),
    "blanks.sh": repeated("\n"),
    "comments.sh": repeated("#SBATCH -N 1\n"),
    "strings.sh": repeated('\\"a', RUN.rstrip() + ' "env_vars', '"'),
    "cat.sh": repeated(" \n", "a=$(cat <<E\n", ")" + RUN),
    "tables.sh": lambda size: "".join(f"a[k{n}]=${{!a[@]}}\n" for n in range(size // 20)) + RUN,
    "brackets.sh": lambda size: f"[[ {'( ' * (size // 4)}a{' )' * (size // 4)} ]]" + RUN,
    "appending.sh": repeated("cat >> f <<E\n$a\nE\n", "a=xy\n" + "a=$a$a\n" * 12),
    "nulls.yaml": lambda size: (
        GRPO + "k: {a: 1}\nk:\n" * (size // 26) + "".join(f"k{n}: 1\n" for n in range(size // 20))
    ),
    "aliases.yaml": lambda _: (
        GRPO + "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
    ),
    "merges.yaml": lambda _: (
        GRPO
        + "a0: &a0 {x: 1}\n"
        + "".join(f"a{n + 1}: &a{n + 1} {{l: *a{n}, r: *a{n}}}\n" for n in range(13))
    ),
    "interpolation.yaml": lambda _: (
        GRPO + "".join(f"a{n}: {f'${{a{n + 1}}}' * 9}\n" for n in range(14)) + "a14: x"
    ),
    "cycle.yaml": lambda _: GRPO + "a0: ${a0}${a0}",
    "escapes.yaml": lambda _: GRPO + 'a0: "\\0x\\1"',
    "keys.yaml": lambda size: GRPO + "".join(f"k{n}: 1\n" for n in range(size // 10)),
    "items.yaml": repeated("1,", GRPO + "a: [", "]"),
    "nesting.yaml": repeated("[", GRPO + "a: ", ""),
    "parents.yaml": repeated("- a\n", GRPO + "defaults:\n", ""),
    "dictionary.log": repeated("{'a':\n", "{'actor_rollout_ref':", ""),
    "strings.log": repeated("\\'", "{'actor_rollout_ref': '", ""),
    "echoes.log": repeated("+ python\n", end=""),
    "pluses.log": repeated("+ \n", end=""),
    "colours.log": repeated("(a pid=1 [1", "Final config:", ""),
}


def mutants(count: int) -> Iterator[tuple[str, str]]:
    draw = random.Random(0)
    samples = [
        (path.name, path.read_text()) for path in sorted(SAMPLES.iterdir()) if path.suffix in (".sh", ".yaml")
    ]
    for _ in range(count):
        name, text = draw.choice(samples)
        for _ in range(draw.randint(1, 6)):
            at = draw.randrange(len(text))
            text = text[:at] + draw.choice(PIECES) + text[at + draw.choice((0, 1, 3, 40)) :]
        yield name, text


def figures() -> Iterator[tuple[str, str, str]]:
    hostile = ((name, make(size)) for name, make in HOSTILE.items() for size in SIZES)
    for kind, files in (("hostile", hostile), ("damaged", mutants(MUTANTS))):
        outcomes, times = Counter[str](), []
        for name, text in files:
            start_s = time.process_time()
            try:
                is_launch_file(text, name)
                import_launch(text, name)
                outcomes["read"] += 1
            except InputError:
                outcomes["refused"] += 1
            times.append((round(time.process_time() - start_s, 2), name))
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        measured = (
            f"{dict(outcomes)}; at most {max(times)[0]} s of CPU, for {max(times)[1]}, and {peak_mb:.0f} MB"
        )
        yield f"Importing {kind} files", measured, "2 s and 500 MB"
