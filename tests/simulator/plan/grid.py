"""The best plan by running every point of a grid in full, for the tests and the benchmark."""

from typing import NamedTuple

import numpy as np

from halfbyte.simulator.plan import plan, read_question
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.ranges import draw_durations
from halfbyte.simulator.search import SEARCHED_KNOBS, Goal
from halfbyte.simulator.search.space import Space
from halfbyte.simulator.search.trials import try_predict
from halfbyte.simulator.throughput.trainer.choice import LAYOUT_KNOBS


class Run(NamedTuple):
    gpus: int
    duration_s: float
    sure_s: float  # With 80% confidence.
    usd_per_s: float


class Grid:
    """Every type of GPU, number of nodes, placement and split, with every combination of `lists`."""

    def __init__(self, config, prices, most_gpus, lists):
        self.config, self.prices, self.most_gpus = config, prices, most_gpus
        free = {"placement", "sampler_gpus", *LAYOUT_KNOBS, *lists}
        self.locks = {"fix": [name for name in SEARCHED_KNOBS if name not in free], "only": lists}
        profile, self.runs, self.size = shipped_profile(), [], 0
        goal = Goal().filled_in(config, profile)
        for gpu, price in prices.items():
            node_gpus = config.replace(gpu=gpu).gpu_figures.node_gpus
            for gpus in range(node_gpus, most_gpus + 1, node_gpus):
                space = Space(config.replace(gpu=gpu, gpus=gpus), **self.locks)
                for point in dict.fromkeys(filter(None, space.every_point())):
                    self.size += 1
                    if (run := try_predict(point.config, profile)) and goal.is_met(goal.read(run)):
                        sure_s = np.quantile(draw_durations(run, profile), 0.8)
                        self.runs.append(Run(gpus, run.summary["duration_s"], sure_s, price * gpus / 3600))

    def plan_over_best(self, minimize, tightness=0.5, locked=True):
        """The limit lies `tightness` of the way from what the other aim's winner needs to the least possible."""
        fastest = min(self.runs, key=lambda run: run.sure_s)
        cheapest = min(self.runs, key=lambda run: run.sure_s * run.usd_per_s)
        if minimize == "time":
            loose, tight = (run.sure_s * run.usd_per_s for run in (fastest, cheapest))
            budget = float(loose ** (1 - tightness) * tight**tightness) * 1.001
            best = min(run.duration_s for run in self.runs if run.sure_s * run.usd_per_s <= budget)
            return self._plan(locked, budget=budget)["duration_s"] / best
        deadline = float(cheapest.sure_s ** (1 - tightness) * fastest.sure_s**tightness) * 1.001
        in_time = [run for run in self.runs if run.sure_s <= deadline]
        found = self._plan(locked, deadline=deadline, minimize=minimize)
        if minimize == "gpus":
            return found["config"]["gpus"] / min(run.gpus for run in in_time)
        return found["cost_usd"] / min(run.duration_s * run.usd_per_s for run in in_time)

    def _plan(self, locked, **terms):
        question = read_question(self.config, prices=self.prices.items(), max_gpus=self.most_gpus, **terms)
        answer = plan(self.config, question, **(self.locks if locked else {}))
        assert answer["best"], answer["verdict"]
        return answer["best"]
