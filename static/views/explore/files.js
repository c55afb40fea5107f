/** The result as files. */

import { element, quietButton } from "../../lib/dom.js";
import { saveCsv, saveJson } from "../../lib/download.js";

/** @import { Page, Result } from "../../lib/types.js" */

/** @type {Record<string, (result: Result) => void>} */
const WRITERS = {
  CSV({ summary, config, ranges }) {
    const figures = Object.entries(summary).map(([name, value]) => [
      "summary",
      name,
      value,
      ...(ranges[name] ?? [null, null]),
    ]);
    const knobs = Object.entries(config).map(([name, value]) => ["config", name, value, null, null]);
    saveCsv("figures", [["part", "name", "value", "low", "high"], ...figures, ...knobs]);
  },
  "CSV by step"({ series }) {
    const rows = series.step.map((_, at) => Object.values(series).map((values) => values[at]));
    saveCsv("steps", [Object.keys(series), ...rows]);
  },
  JSON: (result) => saveJson("result", result),
};

/** @param {Page} page */
export function saveSection(page) {
  const buttons = Object.entries(WRITERS).map(([text, save]) =>
    quietButton(text, () => page.result && save(page.result)),
  );
  const body = element("div", { class: "toolbar ruled" }, element("h2", {}, "Save this result"), ...buttons);
  return page.showResult(body, () => {}).node;
}
