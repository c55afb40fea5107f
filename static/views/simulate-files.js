/** A result as files. */

import { download, fileName, toCsv } from "../download.js";

const WRITERS = {
  figures: ({ summary, config, ranges }) => {
    const figures = Object.entries(summary).map(([name, value]) => [
      "summary",
      name,
      value,
      ...(ranges?.[name] ?? [null, null]),
    ]);
    const knobs = Object.entries(config).map(([name, value]) => ["config", name, value, null, null]);
    return ["csv", toCsv([["part", "name", "value", "low", "high"], ...figures, ...knobs]), "text/csv"];
  },
  steps: ({ series }) => {
    const rows = series.step.map((_, index) => Object.values(series).map((values) => values[index]));
    return ["csv", toCsv([Object.keys(series), ...rows]), "text/csv"];
  },
  result: (result) => ["json", JSON.stringify(result), "application/json"],
};

/** @param {keyof WRITERS} name @param {object} result */
export function saveResult(name, result) {
  const [extension, text, type] = WRITERS[name](result);
  download(fileName(name, extension), text, type);
}
