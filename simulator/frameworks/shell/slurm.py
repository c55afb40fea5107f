"""What a request to Slurm says of the cluster, as the variables that the job would see."""

import re

from .expansion import Variables
from .text import Place, Word

NODES, GPUS_PER_NODE, GPU_TYPE = "SLURM_NNODES", "SLURM_GPUS_ON_NODE", "SLURM_GPU_TYPE"
OPTIONS = {
    **dict.fromkeys(("--nodes", "-N"), NODES),
    **dict.fromkeys(("--gpus-per-node", "--gres", "--constraint", "-C"), GPUS_PER_NODE),
    "--gpus-per-task": "SLURM_GPUS_PER_TASK",
    **dict.fromkeys(("--gpus", "-G"), "SLURM_GPUS"),
}
OPTION = re.compile(rf"(?<!\S)({'|'.join(OPTIONS)})[= ]*([\w:,.-]{{1,80}})")


def directives(text: str, start: Place) -> list[Word]:
    lines = enumerate(text.split("\n"), start.line) if "#SBATCH" in text else ()
    requests = ((line[7:].partition("#")[0], at) for at, line in lines if line.startswith("#SBATCH"))
    return [Word(request, Place(start.file, at)) for request, at in requests]


def job_variables(requests: list[Word]) -> Variables:
    found: Variables = {}
    for text, place in requests:
        for option, value in OPTION.findall(text):
            if option == "--gres":
                value = next((part[4:] for part in value.split(",") if part.startswith("gpu:")), "")
            kind, _, count = (f"{value}:" if option in ("--constraint", "-C") else value).rpartition(":")
            if kind:
                found[GPU_TYPE] = [Word(kind, place)]
            if re.fullmatch(r"[1-9][0-9]{0,5}", count):
                found[OPTIONS[option]] = [Word(count, place)]
    known, other = (NODES, GPUS_PER_NODE) if NODES in found else (GPUS_PER_NODE, NODES)
    if known in found and (total := found.get("SLURM_GPUS")):
        found.setdefault(other, [Word(str(int(total[0].text) // int(found[known][0].text)), total[0].place)])
    aliases = {"SLURM_JOB_NUM_NODES": NODES, "SLURM_GPUS_PER_NODE": GPUS_PER_NODE}
    return found | {alias: found[name] for alias, name in aliases.items() if name in found}
