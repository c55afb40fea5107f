import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settle } from "node:timers/promises";

import { Answer } from "../../static/lib/answer.js";
import { Refusal } from "../../static/lib/api.js";

/** An answer whose requests the test ends by hand, on a clock that it moves by hand. */
function staged(context, asking = {}, shelf = undefined) {
  context.mock.timers.enable({ apis: ["setTimeout"] });
  const asked = [];
  const ask = (input, run) => new Promise((resolve, reject) => asked.push({ input, ...run, resolve, reject }));
  const end = (index, value) => (asked[index][value instanceof Error ? "reject" : "resolve"](value), settle());
  return { answer: new Answer({ ask, ...asking }, shelf), asked, end, tick: (ms) => context.mock.timers.tick(ms) };
}

test("a value is current only for the input that asked, in any order of keys", async (context) => {
  const { answer, asked, end } = staged(context);
  answer.want({ a: 1, b: 2 });
  await end(0, "first");
  answer.want({ b: 2, a: 1 });
  assert.deepEqual([answer.value, asked.length], ["first", 1]);
  answer.want({ a: 2 });
  assert.deepEqual([answer.value, answer.shown.value, answer.isBusy], [null, "first", true]);
});

test("a late reply to an older input never wins", async (context) => {
  const { answer, asked, end } = staged(context);
  answer.want(1);
  answer.want(2);
  await end(1, "two");
  await end(0, "one");
  assert.deepEqual([answer.value, asked[0].signal.aborted], ["two", true]);
});

test("with grace, an overtaken request shows as outdated, and only the latest input follows it", async (context) => {
  const { answer, asked, end, tick } = staged(context, { graceMs: 400 });
  for (const input of [1, 2, 3]) answer.want(input);
  await end(0, "one");
  assert.deepEqual([answer.shown.value, answer.isCurrent], ["one", false]);
  answer.want(4);
  tick(400);
  assert.deepEqual(
    asked.map(({ input }) => input),
    [1, 3, 4],
  );
});

test("a lost server is asked again, and a refusal stands only while its input does", async (context) => {
  const { answer, asked, end, tick } = staged(context);
  answer.want(1);
  await end(0, new Refusal({ detail: "away", status: 0 }));
  tick(1000);
  await end(1, new Refusal({ detail: "no", status: 422 }));
  tick(60_000);
  assert.deepEqual([answer.error.message, asked.length], ["no", 2]);
  answer.want(2);
  assert.equal(answer.error, null);
});

test("a manual answer waits to be started, and cancelling a second run keeps the first", async (context) => {
  const { answer, asked, end } = staged(context, { manual: true });
  answer.want(1);
  assert.equal(asked.length, 0);
  answer.start();
  await end(0, "whole");
  answer.start();
  asked[1].report("part");
  assert.equal(answer.value, "part");
  answer.cancel();
  assert.equal(answer.value, "whole");
});

test("a paused answer stops, and asks again later", (context) => {
  const { answer, asked } = staged(context);
  answer.want(1);
  asked[0].report("part");
  answer.pause(true);
  assert.ok(asked[0].signal.aborted);
  answer.pause(false);
  assert.equal(asked.length, 2);
});

test("kept values answer their inputs without a request", async (context) => {
  let stored = [{ key: "1", input: 1, value: "one" }];
  const { answer, asked, end } = staged(context, {}, { read: () => stored, write: (entries) => (stored = entries) });
  answer.want(2);
  await end(0, "two");
  answer.want(1);
  assert.deepEqual([answer.value, asked.length, stored.length], ["one", 1, 2]);
});
