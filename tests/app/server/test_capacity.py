"""Heavy work makes way for quick work, and stops when its client leaves. Clocks are replaced or set to extremes."""

import gzip
import itertools
import json
import math
import threading

import anyio
import pytest

from halfbyte.app.server import body, capacity, routes
from halfbyte.app.server.routes import fit, launch, search
from halfbyte.simulator import Config, InputError, simulate
from halfbyte.simulator.frameworks import import_launch, read_log
from halfbyte.simulator.pacing import checkpoint
from halfbyte.simulator.throughput import engine
from halfbyte.simulator.throughput.timing import _time_run
from tests.app.server.test_limits import run
from tests.loops import run_async

# Few turns by its knobs, and 11 s of events.
DROPPING = {"steps": 2000, "staleness_rule": "drop", "off_policy": 1, "gpus": 128, "sampler_gpus": 96}


async def until(condition):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(0.001)


def post_and_leave(route, chunks, leaves):
    """The client sends the chunks, and hangs up once `leaves()` holds."""
    messages = [{"type": "http.request", "body": chunk, "more_body": True} for chunk in chunks]
    messages[-1]["more_body"] = False

    async def receive():
        if messages:
            return messages.pop(0)
        await until(leaves)
        return {"type": "http.disconnect"}

    async def send(_):
        pass

    scope = {"type": "http", "method": "POST", "path": f"/api/{route}", "query_string": b"", "headers": []}
    run_async(routes.create_app(), scope, receive, send)


@pytest.fixture
def wait_until_left(monkeypatch):
    clients = []

    class Watched(capacity.Client):
        def __init__(self, receive):
            super().__init__(receive)
            clients.append(self)

    def wait():
        while not clients[0].has_left:
            threading.Event().wait(0.001)

    monkeypatch.setattr(capacity, "Client", Watched)
    return wait


@pytest.mark.parametrize(
    ("route", "keys"),
    [
        *((route, {}) for route in ("simulate", "timeline", "trace", "why", "why/changes", "search", "map")),
        ("plan", {"deadline": "30d"}),
        ("report", {}),
        ("report", {"plan": True, "deadline": "30d"}),
        ("compare", {"settings": [{"seed": 1}]}),
    ],
)
def test_the_engine_stops_within_a_run_when_the_client_leaves(route, keys, wait_until_left, monkeypatch):
    slices, run_events = [], engine.run_events

    def run_slice(state, _):
        slices.append(threading.get_ident())
        wait_until_left()
        return run_events(state, 1)

    monkeypatch.setattr(engine, "run_events", run_slice)
    post_and_leave(route, [json.dumps(DROPPING | keys).encode()], lambda: slices)
    assert 1 <= len(slices) == len(set(slices))  # No thread ran a second one.


def test_an_import_stops_when_its_client_leaves(wait_until_left, monkeypatch):
    stages = []

    def read(*arguments):
        stages.append("begun")
        wait_until_left()
        try:
            return import_launch(*arguments)
        except capacity.Stopped:
            stages.append("stopped")
            raise

    monkeypatch.setattr(launch, "import_launch", read)
    script = "A=1\n" * 2000 + "python -m verl.trainer.main_ppo trainer.nnodes=1\n"
    post_and_leave("import", [json.dumps({"content": script}).encode()], lambda: stages)
    assert stages == ["begun", "stopped"]


def test_an_upload_stops_when_its_client_leaves_though_all_of_it_was_sent(monkeypatch):
    sizes = [0]

    def read(name, chunks, run, check):
        return read_log(name, chunks, run, lambda size: sizes.append(size) or check(size))

    monkeypatch.setattr(fit, "read_log", read)
    member = gzip.compress(b"a line of no interest\n" * 2**20)
    post_and_leave("logs", [member] * 20, lambda: sizes[-1])
    assert 0 < sizes[-1] < len(gzip.decompress(member))


@pytest.fixture
def held(monkeypatch):
    """A run with a seed uses up all quick time, and then waits to be released."""
    release, passed, clock = threading.Event(), [], threading.local()

    def work(config, _):
        if config.seed:
            clock.used_s = getattr(clock, "used_s", 0) + 2 * capacity.MAX_QUICK_CPU_S
            try:
                checkpoint()
            except InputError:  # As the simulator does around a baseline.
                return "a wrong answer"
            passed.append(config.seed)
            release.wait(60)
        return "done"

    monkeypatch.setattr(capacity.time, "thread_time", lambda: getattr(clock, "used_s", 0))
    monkeypatch.setattr(routes, "simulate", work)
    yield release, passed
    release.set()


def test_heavy_runs_leave_the_quick_lane_and_one_too_many_is_refused(held):
    release, passed = held
    statuses = []

    async def scenario(http, tasks):
        async def heavy():
            statuses.append((await http.post("/api/simulate", json={"seed": 1})).status_code)

        for _ in range(capacity.MAX_HEAVY + 1):
            tasks.start_soon(heavy)
        await until(lambda: statuses and len(passed) == capacity.MAX_HEAVY)
        assert (await http.get("/api/health")).status_code == 200
        assert (await http.post("/api/simulate", json={})).json() == "done"
        assert statuses == [429]
        release.set()
        await until(lambda: len(statuses) > capacity.MAX_HEAVY)
        await heavy()

    run(routes.create_app(), scenario)
    assert statuses == [429] + [200] * (capacity.MAX_HEAVY + 1)


@pytest.mark.parametrize(("round_s", "turn_s", "first"), [(1e9, 0, "quick"), (0.01, 0.001, "heavy")])
def test_heavy_work_waits_for_quick_work_but_only_until_its_turn(round_s, turn_s, first, monkeypatch):
    begun, release, ended = threading.Event(), threading.Event(), []

    def quick(*_):
        begun.set()
        release.wait(60)
        ended.append("quick")

    def heavy(*_):
        ended.append("heavy")
        yield {}

    monkeypatch.setattr(capacity, "ROUND_S", round_s)
    monkeypatch.setattr(capacity, "HEAVY_TURN_S", turn_s)
    monkeypatch.setattr(routes, "simulate", quick)
    monkeypatch.setattr(search, "stream_map", heavy)

    async def scenario(http, tasks):
        tasks.start_soon(http.post, "/api/simulate")
        await until(begun.is_set)
        tasks.start_soon(http.post, "/api/map")
        with anyio.move_on_after(0.2 if first == "quick" else math.inf):
            await until(lambda: ended)
        release.set()

    run(routes.create_app(), scenario)
    assert (ended[0], len(ended)) == (first, 2)


def test_the_size_of_a_slice_changes_no_result(monkeypatch):
    results = []
    for events in (1, 2**60):
        monkeypatch.setattr(engine, "EVENTS_PER_CHECKPOINT", events)
        _time_run.cache_clear()
        results.append(simulate(Config(steps=3, batch_size=4, turns=2, staleness_rule="drop", off_policy=1)))
    assert results[0] == results[1]


def test_a_stream_that_nobody_reads_ends_and_frees_its_slot(monkeypatch):
    monkeypatch.setattr(capacity, "MAX_UNREAD_S", 0)
    monkeypatch.setattr(search, "stream_map", lambda *_: ({} for _ in itertools.count()))
    app, statuses = routes.create_app(), []

    async def ask():
        messages = [{"type": "http.request", "body": b""}]

        async def receive():
            return messages.pop() if messages else await anyio.sleep_forever()

        async def send(message):
            statuses.append(message["status"]) if "status" in message else await anyio.sleep_forever()

        with anyio.fail_after(60):
            await app(
                {"type": "http", "method": "POST", "path": "/api/map", "query_string": b"", "headers": []},
                receive,
                send,
            )

    for _ in range(capacity.MAX_LONG_JOBS + 1):
        run_async(ask)
    assert statuses == [200] * (capacity.MAX_LONG_JOBS + 1)


@pytest.mark.parametrize(
    "route",
    ["simulate", "compare", "why", "why/changes", "search", "map", "plan", "report", "export/verl", "fit"],
)
def test_knobs_are_read_off_the_event_loop(route, monkeypatch):
    threads = []

    def refuse(_):
        threads.append(threading.current_thread().name)
        raise InputError("No.")

    monkeypatch.setattr(body, "parse_config", refuse)
    post_and_leave(route, [b'{"settings": [{}]}'], lambda: False)
    assert threads == ["AnyIO worker thread"]
