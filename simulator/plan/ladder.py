"""The search for the best number of nodes of one type of GPU.

It glances up a ladder of sizes, searches the best of them, and carries that setup to the sizes around it, following
the lead wherever it moves. Work is counted and not timed, so the answer doesn't depend on the machine.
"""

from collections.abc import Iterator

from ..config.groups.declaration import doublings
from ..pacing import checkpoint
from .cluster import Brief, Cluster
from .offer import Offer

RUNGS_AROUND = 2  # Two rungs are a doubling.
LEAST_GAIN = 1.15  # From a doubling, for a glance to go on. The lead can still climb higher.
KNEE_POWER = 0.3  # The search begins where a doubling still gains about a fifth.
FINEST_STEP = 1.03  # Between two sizes worth telling apart.
WITHIN_REACH = 1.06  # What polishing may still gain.
MOST_ADAPTED, MOST_POLISHED = 16, 3


class Ladder:
    def __init__(self, brief: Brief, gpu: str) -> None:
        self.brief, self.gpu = brief, gpu
        self.clusters: dict[int, Cluster] = {}  # By their GPUs.
        self.node_gpus = brief.config.replace(gpu=gpu).gpu_figures.node_gpus
        most_nodes = brief.question.max_gpus // self.node_gpus
        nodes = sorted({*doublings(1, most_nodes), most_nodes} - {0})
        self.rungs = [brief.config.gpus] if "gpus" in brief.fix else [n * self.node_gpus for n in nodes]

    @property
    def offers(self) -> dict[int, Offer]:
        return {gpus: each.offer for gpus, each in sorted(self.clusters.items()) if each.offer}

    @property
    def leader(self) -> Cluster | None:
        offers = self.offers
        return self.clusters[min(offers, key=lambda gpus: offers[gpus].rank)] if offers else None

    def glance(self) -> Iterator[None]:
        """Upward, until the lead has stayed behind or the GPUs have stopped helping."""
        for gpus in self.rungs:
            self._cluster(gpus).glance()
            yield
            offers = list(self.offers.values())
            if len(offers) > RUNGS_AROUND:
                lower, upper = offers[:-RUNGS_AROUND], offers[-RUNGS_AROUND:]
                is_behind = min(each.rank for each in lower) < min(each.rank for each in upper)
                is_level = lower[-1].duration_s < LEAST_GAIN * min(each.duration_s for each in upper)
                if is_behind or is_level:
                    return

    def climb(self, teacher: Cluster | None) -> Iterator[None]:
        """`teacher` is of another type, and spares this one a search of its own."""
        if not (leader := self.leader):
            return
        # An untuned setting can lead far up the ladder, where a search would learn little about the sizes below.
        offers = {gpus: offer for gpus, offer in self.offers.items() if gpus <= leader.gpus}
        first = self.clusters[min(offers, key=lambda gpus: offers[gpus].duration_s * gpus**KNEE_POWER)]
        if teacher:
            first.adapt(teacher)
            first.polish()
        else:
            first.explore()
        yield
        yield from self._follow_the_lead(between_rungs=False)

    def polish(self) -> Iterator[None]:
        yield from self._follow_the_lead()
        for _ in range(MOST_POLISHED):
            if not (cluster := next((each for each in self._contenders() if not each.is_polished), None)):
                return
            cluster.polish()
            yield
            yield from self._follow_the_lead()

    def _follow_the_lead(self, *, between_rungs: bool = True) -> Iterator[None]:
        while leader := self.leader:
            sizes = (size for size in self._sizes_around(leader.gpus) if between_rungs or size in self.rungs)
            if not (gpus := next(sizes, None)):
                return
            if (
                gpus != leader.gpus
                and sum(each.is_adapted for each in self.clusters.values()) >= MOST_ADAPTED
            ):
                return
            teachers = [
                each
                for size, each in self.clusters.items()
                if each.is_adapted and not self._is_dead_end(size)
            ]
            if gpus not in self.clusters:
                self._cluster(gpus).glance()
            if (cluster := self.clusters[gpus]).offer:
                teacher = min(
                    teachers, key=lambda each: max(each.gpus / gpus, gpus / each.gpus), default=cluster
                )
                cluster.adapt(teacher)
            yield

    def _sizes_around(self, gpus: int) -> Iterator[int]:
        """Those still to do: the nearby rungs, and then the sizes halfway to the nearest that run."""
        below, above = [n for n in self.rungs if n < gpus], [n for n in self.rungs if n > gpus]
        sizes = [gpus]
        for rungs in below[::-1], above:
            sizes += [size for size in rungs[: 2 * RUNGS_AROUND] if not self._is_dead_end(size)][
                :RUNGS_AROUND
            ]
        running = [size for size, each in self.clusters.items() if each.offer]
        lower = max((size for size in running if size < gpus), default=below[-1] if below else gpus)
        upper = min((size for size in running if size > gpus), default=gpus)
        for low, high in (lower, gpus), (gpus, upper):
            if high > FINEST_STEP * low:
                between = range(low + self.node_gpus, high, self.node_gpus)
                sizes += sorted(between, key=lambda size: abs(2 * size - low - high))[:RUNGS_AROUND]
        for size in sizes:
            cluster = self.clusters.get(size)
            if not cluster or (cluster.offer and not cluster.is_adapted):
                yield size

    def _is_dead_end(self, gpus: int) -> bool:
        """Such a size says nothing about those beyond it."""
        if not (cluster := self.clusters.get(gpus)) or not (lead := self.leader and self.leader.offer):
            return False
        return not cluster.offer or (cluster.is_adapted and cluster.offer.is_awkward(lead))

    def _contenders(self) -> list[Cluster]:
        """The leader, and those that a little more speed would put ahead of it."""
        if not (leader := self.leader) or not (lead := leader.offer):
            return []
        gain = 1 if self.brief.question.minimize == "gpus" else WITHIN_REACH
        near = [
            offer
            for gpus, offer in self.offers.items()
            if self.clusters[gpus].is_adapted
            and offer.overrun <= WITHIN_REACH
            and (offer.burden < gain * lead.burden or not lead.is_feasible)
        ]
        return [leader, *(self.clusters[each.gpus] for each in sorted(near, key=lambda each: each.burden))]

    def _cluster(self, gpus: int) -> Cluster:
        checkpoint()
        return self.clusters.setdefault(gpus, Cluster(self.brief, self.gpu, gpus))
