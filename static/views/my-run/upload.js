/** Sends logs to be read. XMLHttpRequest, because `fetch` reports no progress of an upload. */

import { Refusal } from "../../lib/api.js";

/** @import { Json } from "../../lib/types.js" */
/** @import { Task } from "./drop-zone.js" */

const NO_ANSWER = "The upload failed. The server is away, or the file is too large for it.";

/**
 * One at a time, since each takes one of the server's few slots. A refusal may list `runs` to choose from.
 * @param {File[]} files
 * @param {Task} task
 * @returns {Promise<Json[]>} What each holds.
 */
export async function readLogs(files, task) {
  const totalBytes = files.reduce((sum, file) => sum + file.size, 0) || 1;
  const readings = [];
  let doneBytes = 0;
  for (const file of files) {
    const report = (sentBytes = 0) => task.progress(`Reading ${file.name}`, (doneBytes + sentBytes) / totalBytes);
    report();
    readings.push(await upload(file, task, report));
    doneBytes += file.size;
  }
  return readings;
}

/** @param {File} file @param {Task} task @param {(sentBytes: number) => void} onSent */
function upload(file, { run, signal }, onSent) {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `api/logs?${new URLSearchParams({ name: file.name, ...(run !== undefined && { run }) })}`);
    request.responseType = "json";
    request.upload.onprogress = (event) => onSent(event.loaded);
    request.onload = request.onerror = () => {
      const { status, response } = request;
      if (status === 200) return resolve(response);
      const detail = typeof response?.detail === "string" ? response.detail : NO_ANSWER;
      reject(Object.assign(new Refusal({ detail, status }), { runs: response?.runs }));
    };
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}
