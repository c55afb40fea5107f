"""The search for the best number of nodes of one type of GPU.

It glances up a ladder of sizes, searches one of them, and carries that setup to the sizes around it, following the
lead wherever it moves. It hands out its work in steps. Those of one call touch different clusters and read nothing
that another writes, so they can run together, and the answer doesn't depend on the machine.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, pairwise
from statistics import fmean

from ..config.groups.declaration import doublings
from ..search.parallel import WORKERS
from .cluster import Brief, Cluster
from .offer import Offer

Step = Callable[[], None]

RUNGS_AROUND = 2  # Two rungs are a doubling.
LEAST_GAIN = 1.15  # From a doubling, for a glance to go on. A rung further behind ends a climb.
KNEE_POWER = 0.3  # The search begins where a doubling still gains about a fifth.
FINEST_STEP = 1.03  # Between two sizes worth telling apart, or two speeds.
WIDE_GAP = 1.24  # Between two sizes, for one that suits the layout better to be looked for.
POLISH_GAIN = 1.06  # What more work on a size may still gain, or a better fit of the layout.
EXPLORING_REACH = 1.45  # Sizes within this factor share a search.
MOST_ADAPTED, MOST_POLISHED = 24, 5


class Ladder:
    def __init__(self, brief: Brief, gpu: str) -> None:
        self.brief, self.gpu = brief, gpu
        self.clusters: dict[int, Cluster] = {}  # By their GPUs.
        self.taught: set[int] = set()  # The sizes that have tried the best setup known.
        self.adapted, self.has_climbed = 0, False
        self.node_gpus = brief.config.replace(gpu=gpu).gpu_figures.node_gpus
        most_nodes = brief.question.max_gpus // self.node_gpus
        nodes = sorted({*doublings(1, most_nodes), most_nodes} - {0})
        self.rungs = [brief.config.gpus] if "gpus" in brief.fix else [n * self.node_gpus for n in nodes]

    @property
    def offers(self) -> dict[int, Offer]:
        return {gpus: each.offer for gpus, each in sorted(self.clusters.items()) if each.offer}

    def glances(self) -> list[Step]:
        """Upward, until the lead has stayed behind or the GPUs have stopped helping."""
        offers = list(self.offers.values())
        if len(offers) > RUNGS_AROUND:
            lower, upper = offers[:-RUNGS_AROUND], offers[-RUNGS_AROUND:]
            is_behind = min(each.rank for each in lower) < min(each.rank for each in upper)
            if is_behind or lower[-1].duration_s < LEAST_GAIN * min(each.duration_s for each in upper):
                return []
        return [self._cluster(gpus).glance for gpus in self.rungs[len(self.clusters) :][:1]]

    def climbs(self, lead: Cluster | None) -> list[Step]:
        """From rung to rung, and then a search at the lead. `lead` is the best of any type that has run in full."""
        if not (own := self._own):
            return []
        if not self.taught:
            return [self._enter(own, lead)]
        if steps := self._adapt(self._rungs_around(own, (lead and lead.offer) or own), lead):
            return steps
        self.has_climbed = True
        # A setup that came from another size may be a poor kind for this one.
        explored = (gpus for gpus, each in self.clusters.items() if each.is_explored)
        if (
            lead
            and own is lead.offer
            and all(_distance(gpus, own.gpus) > EXPLORING_REACH for gpus in explored)
        ):
            return [partial(self._improve, lead, lead.explore)]
        return []

    def finishes(self, lead: Cluster) -> list[Step]:
        """The sizes between the rungs, and then a polish of one that it could put in the lead."""
        if not (own := self._own) or not (best := lead.offer):
            return []
        if steps := self._adapt(islice(self._between_rungs(own, best), WORKERS), lead):
            return steps
        # One that is a little late may be much cheaper, so it gets more benefit of the doubt.
        cheaper = (each for each in self.offers.values() if FINEST_STEP * each.burden < best.burden)
        late = [each for each in cheaper if each.is_safe and each.could_beat(best, LEAST_GAIN)]
        is_close = own is best or own.could_beat(best, POLISH_GAIN)
        rivals = [own] * is_close + sorted(late, key=lambda each: each.overrun)
        clusters = (self.clusters[offer.gpus] for offer in rivals)
        due = next((each for each in clusters if each.is_verified and not each.is_polished), None)
        if not due or sum(each.is_polished for each in self.clusters.values()) >= MOST_POLISHED:
            return []
        return [partial(self._improve, due, partial(due.polish, lead.point))]

    @property
    def _own(self) -> Offer | None:
        """The best that has run in full, or before that the best at a glance."""
        verified = [each.offer for each in self.clusters.values() if each.offer and each.is_verified]
        return min(verified or self.offers.values(), key=lambda each: each.rank, default=None)

    def _enter(self, own: Offer, lead: Cluster | None) -> Step:
        """Another type's setup spares this one a search of its own."""
        if lead and lead.point:
            prices = self.brief.question.prices
            alike = lead.gpus * (prices[lead.gpu] or 1) / (prices[self.gpu] or 1)
            sizes = [gpus for gpus in self.rungs if gpus >= min(self.offers) and not self._is_dead_end(gpus)]
            cluster = self._cluster(min(sizes, key=partial(_distance, alike)))
            self.taught.add(cluster.gpus)
            return partial(cluster.polish, lead.point)
        # An untuned setting can lead far up the ladder, where a search would learn little about the sizes below.
        below = (offer for gpus, offer in self.offers.items() if gpus <= own.gpus)
        knee = min(below, key=lambda offer: offer.duration_s * offer.gpus**KNEE_POWER)
        self.taught.add(knee.gpus)
        return self.clusters[knee.gpus].explore

    def _improve(self, cluster: Cluster, step: Step) -> None:
        """What one size gains, the others may too."""
        before = cluster.offer
        step()
        if before and cluster.offer and FINEST_STEP * cluster.offer.duration_s < before.duration_s:
            self.taught = {cluster.gpus}

    def _adapt(self, sizes: Iterable[int], lead: Cluster | None) -> list[Step]:
        """Each learns from the nearest size that has been taught, or else from the lead."""
        teachers = {
            gpus: point
            for gpus in sorted(self.taught)
            if (point := self.clusters[gpus].point) and not self._is_dead_end(gpus)
        }
        steps: list[Step] = []
        for gpus in dict.fromkeys(sizes):
            nearest = min(teachers, key=partial(_distance, gpus), default=0)
            teacher = teachers.get(nearest, lead.point if lead else None)
            steps.append(partial(self._cluster(gpus).adapt, teacher))
            self.taught.add(gpus)
            self.adapted += 1
        return steps

    def _rungs_around(self, own: Offer, lead: Offer) -> Iterator[int]:
        """The next on each side, for as long as they come close to the lead, and one that is better at a glance."""
        below, above = [n for n in self.rungs if n < own.gpus], [n for n in self.rungs if n > own.gpus]
        for side in below[::-1], above:
            rungs = [gpus for gpus in side[: 2 * RUNGS_AROUND] if not self._is_dead_end(gpus)]
            for gpus in rungs[:RUNGS_AROUND]:
                if self._is_due(gpus):
                    yield gpus
                    break
                if (offer := self.offers.get(gpus)) and not offer.could_beat(lead, LEAST_GAIN):
                    break
        best = min(self.offers.values(), key=lambda each: each.rank)
        if not self.clusters[best.gpus].is_verified:
            yield best.gpus

    def _between_rungs(self, own: Offer, lead: Offer) -> Iterator[int]:
        """Halfway across each gap that may hold a better size, the nearest first."""
        offers = {gpus: offer for gpus, offer in self.offers.items() if gpus in self.taught or offer is own}
        too_small = max((gpus for gpus in self.rungs if gpus < min(offers)), default=min(offers))
        gaps = pairwise([too_small, *offers])
        for low, high in sorted(gaps, key=lambda gap: _distance(fmean(gap), own.gpus)):
            gain = POLISH_GAIN if own.gpus in (low, high) and high > WIDE_GAP * low else 1
            if high > FINEST_STEP * low and offers[high].could_beat(lead, gain, offers.get(low)):
                between = range(low + self.node_gpus, high, self.node_gpus)
                sizes = sorted(between, key=lambda size: abs(2 * size - low - high))[:RUNGS_AROUND]
                yield from islice(filter(self._is_due, sizes), 1)

    def _is_due(self, gpus: int) -> bool:
        runs = gpus not in self.clusters or self.clusters[gpus].offer is not None
        return runs and gpus not in self.taught and self.adapted < MOST_ADAPTED

    def _is_dead_end(self, gpus: int) -> bool:
        """Such a size says nothing about those beyond it."""
        if gpus not in self.clusters:
            return False
        offer, own = self.clusters[gpus].offer, self._own
        return not (offer and own) or (gpus in self.taught and offer.is_awkward(own))

    def _cluster(self, gpus: int) -> Cluster:
        if gpus not in self.clusters:
            self.clusters[gpus] = Cluster(self.brief, self.gpu, gpus)
        return self.clusters[gpus]


def _distance(gpus: float, other: float) -> float:
    return max(gpus / other, other / gpus)
