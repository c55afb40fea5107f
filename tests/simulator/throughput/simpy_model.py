"""The cluster as a plain SimPy model that decodes token by token.

It shares its inputs with the engine and none of its logic: no closed forms, counters or heaps.
The tests use it as an oracle, and the benchmarks as a baseline.
"""

import itertools
import math
from dataclasses import dataclass, field
from fractions import Fraction

import simpy

from halfbyte.simulator.throughput.engine.state import (
    ADMIT,
    DEADLINE,
    DRAIN,
    DROP,
    OWN_BATCH,
    QUEUE,
    RECOMPUTE,
)


@dataclass(eq=False)
class Group:
    number: int
    version: int
    kept: bool
    rollouts: list = field(default_factory=list)


@dataclass(eq=False)
class Rollout:
    number: int
    group: Group
    length: int
    wanted: int
    turn_ends: list
    versions: list = field(default_factory=list)  # One for each token.
    done: bool = False
    tool_tokens: int = 0
    expired: bool = False
    evictions: int = 0


class Replica:
    def __init__(self, cluster):
        self.cluster, self.rules, self.costs, self.env = cluster, cluster.rules, cluster.costs, cluster.env
        self.running, self.waiting, self.returned, self.queue = [], [], [], []
        self.idle = []  # Those out of the batch that still hold KV, by when they left it.
        self.version, self.decoding = 0, False
        self.free_at_s = self.busy_s = 0.0
        self.alarm = self.env.event()
        self.env.process(self.live())

    def context(self, rollout):
        return self.rules.prompt_tokens + len(rollout.versions) + rollout.tool_tokens

    def cached(self):
        return self.running + self.idle

    def load(self):
        return len(self.running + self.waiting + self.returned + self.queue)

    def held_tokens(self, contexts):
        return sum(context - self.rules.prompt_tokens + self.rules.own_prompt_tokens for context in contexts)

    def is_full(self):
        tokens = self.held_tokens(map(self.context, self.cached()))
        return tokens + len(self.running) > self.rules.kv_capacity_tokens

    def own_prefill_s(self, tokens):
        prompt = self.rules.prompt_tokens
        return self.prefill_s(tokens) - self.prefill_s(prompt) * (
            1 - self.rules.own_prompt_tokens / (prompt or 1)
        )

    def prefill_s(self, tokens):
        return self.costs.prefill_s_per_token * tokens + self.costs.prefill_s_per_pair * tokens**2 / 2

    def busy_so_far_s(self):
        return self.busy_s - (max(0, self.free_at_s - self.env.now) if self.decoding else 0)

    def wake(self):
        if not self.alarm.triggered:
            self.alarm.succeed()

    def live(self):
        while True:
            if self.env.now < self.cluster.paused_until_s:
                yield self.cluster.at(self.cluster.paused_until_s)
                for _ in range(self.cluster.replicas.index(self)):  # They wake together, and act in order.
                    yield self.env.timeout(0)
                continue
            self.free_at_s = max(self.free_at_s, self.env.now) + self.swap_weights() + self.schedule()
            if not self.running:
                self.alarm = self.env.event()
                yield self.alarm
                continue
            pairs = sum(map(self.context, self.running))
            self.free_at_s += self.costs.decode_s[len(self.running)] + self.costs.decode_s_per_pair * pairs
            self.busy_s += self.free_at_s - self.env.now
            self.decoding = True
            yield self.cluster.at(self.free_at_s)
            self.decoding = False
            self.emit_tokens()

    def swap_weights(self):
        stale, self.version = self.version != self.cluster.version, self.cluster.version
        count = len(self.cached())
        if stale and count and self.rules.sync_mode == RECOMPUTE:
            return count * self.own_prefill_s(sum(map(self.context, self.cached())) / count)
        return 0.0

    def has_room(self, tokens, staying):
        if len(self.running) == self.rules.max_concurrent:
            return False
        needed = self.held_tokens([tokens, *map(self.context, staying)])
        return (
            not staying
            or needed + (len(staying) + 1) * self.rules.headroom_tokens <= self.rules.kv_capacity_tokens
        )

    def evict(self):
        while self.idle and self.is_full():
            self.idle.pop(0).evictions += 1

    def schedule(self):
        spent_s = 0.0
        while True:
            while self.returned and len(self.running) < self.rules.max_concurrent:
                spent_s += self.read_tool_output(self.returned.pop(0))
            self.evict()
            if not self.is_full():
                break
            youngest = max(self.running, key=lambda rollout: rollout.number)
            self.running.remove(youngest)
            self.queue.insert(0, youngest)
            self.cluster.preemptions += 1

        first_joined = len(self.running)
        while self.queue and self.has_room(self.context(self.queue[0]), self.running):
            self.running.append(self.queue.pop(0))
        while not self.queue and self.cluster.offers(self):
            is_crowded = self.load() >= self.rules.max_concurrent
            if is_crowded and len(self.cached()) < self.load():
                break
            if not self.has_room(self.rules.prompt_tokens, self.cached() if is_crowded else self.running):
                break
            self.running.append(self.cluster.start_rollout())
            if self.rules.timeout_s < math.inf:
                self.env.process(self.watch_clock(self.running[-1]))
        self.evict()
        return spent_s + sum(self.own_prefill_s(self.context(each)) for each in self.running[first_joined:])

    def read_tool_output(self, rollout):
        before_s = self.prefill_s(self.context(rollout))
        rollout.tool_tokens += self.rules.tool_tokens
        if rollout not in self.idle:
            self.queue.append(rollout)
            return 0.0
        self.idle.remove(rollout)
        self.running.append(rollout)
        return self.prefill_s(self.context(rollout)) - before_s

    def emit_tokens(self):
        for rollout in sorted(self.running, key=lambda rollout: rollout.number):
            rollout.versions.append(self.version)
            turn_ends = len(rollout.versions) in rollout.turn_ends
            if len(rollout.versions) == rollout.length or (turn_ends and rollout.expired):
                self.running.remove(rollout)
                self.cluster.finish(rollout)
            elif turn_ends:
                self.running.remove(rollout)
                self.waiting.append(rollout)
                self.idle.append(rollout)
                self.env.process(self.wait_for_tool(rollout))

    def wait_for_tool(self, rollout):
        waits_s = self.cluster.workload.waits_s
        turn = rollout.turn_ends.index(len(rollout.versions))
        yield self.env.timeout(waits_s[(rollout.number * (self.rules.turns - 1) + turn) % len(waits_s)])
        if not rollout.done:
            self.waiting.remove(rollout)
            self.returned.append(rollout)
            self.wake()

    def watch_clock(self, rollout):
        yield self.env.timeout(self.rules.timeout_s)
        rollout.expired = True
        if rollout in self.waiting:
            self.waiting.remove(rollout)
            self.idle = [other for other in self.idle if other is not rollout]
            self.cluster.finish(rollout)
            yield self.env.timeout(
                0
            )  # Others expire at the same time, and the trainer acts before a replica.
            self.wake()


class Cluster:
    def __init__(self, rules, costs, workload):
        self.rules, self.costs, self.workload, self.env = rules, costs, workload, simpy.Environment()
        self.oversampling = Fraction(rules.oversampling_permille, 1000)
        self.version = self.started = self.in_flight = self.dropped_tokens = self.preemptions = 0
        self.paused_until_s = 0.0
        self.draining = False
        self.newest_group, self.unfinished, self.ready, self.steps = None, [], [], []
        self.total_busy_s, self.trained_lengths, self.dropped_lengths = [], [], []
        self.news = self.env.event()
        self.replicas = [Replica(self) for _ in range(rules.replicas)]
        self.env.run(self.env.process(self.train()))

    def at(self, time_s):
        delay_s = time_s - self.env.now
        while self.env.now + delay_s < time_s:  # SimPy adds the delay back, which can round down.
            delay_s = math.nextafter(delay_s, math.inf)
        return self.env.timeout(delay_s)

    def startable(self):
        if self.draining:
            return -self.started % self.rules.group_size
        if self.rules.staleness_rule != ADMIT:
            return math.inf
        kept = (self.version + self.rules.off_policy + 1) * self.rules.batch_groups
        return math.ceil(kept * self.oversampling) * self.rules.group_size - self.started

    def offers(self, replica):
        load, index = replica.load(), self.replicas.index(replica)
        if load * self.rules.replicas + index >= self.rules.sandboxes:  # They are dealt out in turn.
            return False
        return self.startable() > 0 and load < (self.in_flight + self.startable()) / self.rules.replicas

    def start_rollout(self):
        number, member = divmod(self.started, self.rules.group_size)
        if member == 0:
            kept = (number + 1) // self.oversampling > number // self.oversampling
            self.newest_group = Group(number, self.version, kept)
            self.unfinished.append(self.newest_group)
        relative = self.workload.relative_lengths[self.started % len(self.workload.relative_lengths)]
        length = math.floor(self.workload.median_tokens[self.version] * relative + 0.5)
        length = max(1, min(length, self.rules.horizon_tokens))
        turns = min(self.rules.turns, length)
        rollout = Rollout(
            self.started,
            self.newest_group,
            length,
            length,
            [length * turn // turns for turn in range(1, turns)],
        )
        self.newest_group.rollouts.append(rollout)
        self.started += 1
        self.in_flight += 1
        return rollout

    def finish(self, rollout):
        rollout.done, rollout.length = True, len(rollout.versions)
        self.in_flight -= 1
        group = rollout.group
        if sum(member.done for member in group.rollouts) < self.rules.group_size:
            return
        self.unfinished.remove(group)
        if group.kept:
            self.ready.append(group)
        if (
            self.rules.staleness_rule == QUEUE
            and len(self.ready) > self.rules.off_policy * self.rules.batch_groups
        ):
            self.drop(self.ready[0])
        if not self.news.triggered:
            self.news.succeed()

    def drop(self, group):
        self.ready.remove(group)
        self.dropped_lengths += [rollout.length for rollout in group.rollouts]
        self.dropped_tokens += sum(rollout.length for rollout in group.rollouts)

    def pick_batch(self, step):
        rules = self.rules
        if rules.staleness_rule != QUEUE:
            self.ready.sort(key=lambda group: group.number)
        if rules.staleness_rule == DROP:
            for group in [group for group in self.ready if step - group.version > rules.off_policy]:
                self.drop(group)
        batch, rest = self.ready[: rules.batch_groups], self.ready[rules.batch_groups :]
        if len(batch) < rules.batch_groups:
            return None
        if rules.staleness_rule == ADMIT and rules.waits_for == OWN_BATCH:
            if any(
                group.number < (step + 1) * rules.batch_groups * self.oversampling
                for group in self.unfinished
            ):
                return None
        elif rules.staleness_rule == ADMIT and rules.waits_for == DEADLINE:
            # Lay all other groups into the following steps, most urgent first, and see if each is in time.
            others = sorted(group.version for group in rest + self.unfinished if group.kept)
            late = any(
                step + 1 + i // rules.batch_groups > v + rules.off_policy for i, v in enumerate(others)
            )
            if late or any(group.version + rules.off_policy <= step for group in self.unfinished):
                return None
        self.ready = rest
        return batch

    def until(self, condition):
        while not (found := condition()):
            self.news = self.env.event()
            yield self.news
        return found

    def pause_samplers(self, duration_s):
        ends_s = [replica.free_at_s for replica in self.replicas if replica.running]
        start_s = max(self.env.now, self.paused_until_s, *ends_s)
        self.paused_until_s = start_s + duration_s
        for replica in self.replicas:
            replica.wake()
        return start_s

    def train(self):
        rules, costs = self.rules, self.costs
        for step in range(rules.steps):
            batch = yield from self.until(lambda step=step: self.pick_batch(step))
            rollouts = [rollout for group in batch for rollout in group.rollouts]
            contexts = [rules.prompt_tokens + rollout.length + rollout.tool_tokens for rollout in rollouts]
            busy_s = costs.train_fixed_s + sum(
                costs.train_s_per_token * n + costs.train_s_per_pair * n * n / 2 for n in contexts
            )
            pushes = (step + 1) % rules.sync_interval == 0
            busy_s += costs.overhead_s + (costs.pack_s if pushes else 0)
            if rules.colocated:
                start_s = self.pause_samplers(rules.reward_s + busy_s) + rules.reward_s
                yield self.at(self.paused_until_s)
            else:
                start_s = self.env.now + rules.reward_s
                if rules.reward_s:
                    self.pause_samplers(rules.reward_s)
                yield self.at(start_s + busy_s)
            if pushes:
                yield from self.push(step + 1)
            lags = [step - version for version in itertools.chain.from_iterable(r.versions for r in rollouts)]
            self.steps.append(
                {
                    "train_start_s": start_s,
                    "end_s": self.env.now,
                    "tokens": len(lags),
                    "timed_out": sum(rollout.length < rollout.wanted for rollout in rollouts),
                    "evictions": sum(rollout.evictions for rollout in rollouts),
                    "staleness_sum": sum(lags),
                    "max_staleness": max(lags),
                    "age_sum": sum(step - rollout.versions[0] for rollout in rollouts),
                    "total_dropped_tokens": self.dropped_tokens,
                }
            )
            self.total_busy_s.append(sum(replica.busy_so_far_s() for replica in self.replicas))
            self.trained_lengths += [rollout.length for rollout in rollouts]

    def push(self, version):
        if self.rules.sync_mode == DRAIN:
            self.draining = True
            yield from self.until(lambda: not self.in_flight and not self.startable())
            self.draining = False
        start_s = self.pause_samplers(self.costs.transfer_s + self.costs.unpack_s)
        self.version = version
        yield self.at(start_s + self.costs.transfer_s)
