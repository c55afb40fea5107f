import assert from "node:assert/strict";
import { test } from "node:test";

import { toCsv } from "../../static/lib/download.js";
import { duration, roundUp, span, spell } from "../../static/lib/format.js";
import { addressOf, looksLikeLink, without } from "../../static/shell/link.js";
import { Store } from "../../static/shell/store.js";
import { unbeaten } from "../../static/views/explore/frontier.js";

const SCHEMA = {
  link_version: 1,
  model_revision: 3,
  knobs: [
    { name: "steps", default: 400, follows: null },
    { name: "gpus", default: 16, follows: "the model" },
  ],
};

test("the store drops a default, but not that of a knob that follows others", () => {
  const store = new Store(SCHEMA, "?bad");
  assert.equal(addressOf(SCHEMA, store.state), "?bad");
  store.change({ steps: 400, gpus: 16 });
  assert.equal(addressOf(SCHEMA, store.state), "?v=1&ends=rev&gpus=16&rev=3");
});

test("a link spells tables, pins and options, and ends as it promises", () => {
  const state = { knobs: { a: { b: 4.096 } }, pins: [{ c: 1e-6 }], options: { x: "y" }, packedProfile: "P" };
  assert.equal(addressOf(SCHEMA, state), "?v=1&ends=rev&a.b=4.0960&pin=c%3D1e-6&view.x=y&profile=P&rev=3");
});

test("a link without a table loses its fields, and the choice that needs it", () => {
  assert.equal(without("http://a/?v=1&gpu=custom&custom_gpu.name=x&steps=9", "custom_gpu"), "?v=1&steps=9");
  assert.equal(without("?v=1", "steps"), null);
});

test("pasted text is a link only if it has our version", () => {
  assert.deepEqual(["see http://a/?v=1&steps=9", "?v=1", "https://example.com/foo"].map(looksLikeLink), [
    true,
    true,
    false,
  ]);
});

test("numbers read as people write them", () => {
  assert.deepEqual(
    [spell(1e-6), span([1234, 5678]), duration(5400), roundUp(31)],
    ["1e-6", "1,200 to 5,700", "90 min", 50],
  );
});

test("text in a CSV is no formula", () => {
  assert.equal(toCsv([["=1+1", 'a,"b"', -2]]), `'=1+1,"a,""b""",-2\r\n`);
});

test("the frontier keeps only points that nothing beats", () => {
  const [safe, fast, beaten] = [
    { risk: 0.1, speed: 5 },
    { risk: 0.3, speed: 9 },
    { risk: 0.4, speed: 8 },
  ];
  assert.deepEqual(unbeaten([beaten, fast, safe]), [safe, fast]);
});
