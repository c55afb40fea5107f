/** Sends logs to be read. XMLHttpRequest, because `fetch` reports no progress of an upload. */

import { Refusal } from "../api.js";

const NO_ANSWER = "The upload failed. If this is a folder, give the files in it. Otherwise the server is away, or the file is too large for it.";

/**
 * One at a time, since each takes one of the server's few slots. A refusal may list `runs` to choose from.
 * @param {File[]} files
 * @param {{run?: string, signal: AbortSignal, onProgress: (name: string, share: number) => void}} options
 * @returns {Promise<object[]>} What each holds.
 */
export async function readLogs(files, { run, signal, onProgress }) {
  const totalBytes = files.reduce((sum, file) => sum + file.size, 0) || 1;
  const readings = [];
  let doneBytes = 0;
  for (const file of files) {
    const report = (sentBytes) => onProgress(file.name, (doneBytes + sentBytes) / totalBytes);
    report(0);
    readings.push(await upload(file, run, signal, report));
    doneBytes += file.size;
  }
  return readings;
}

function upload(file, run, signal, onSent) {
  signal.throwIfAborted();
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", `api/logs?${new URLSearchParams({ name: file.name, ...(run !== undefined && { run }) })}`);
    request.responseType = "json";
    request.upload.onprogress = (event) => onSent(event.loaded);
    request.onload = request.onerror = () => {
      const { status, response } = request;
      if (status === 200) return resolve(response);
      const detail = typeof response?.detail === "string" ? response.detail : `${file.name}: ${NO_ANSWER}`;
      reject(Object.assign(new Refusal({ detail, status }), { runs: response?.runs }));
    };
    request.onabort = () => reject(signal.reason);
    signal.addEventListener("abort", () => request.abort());
    request.send(file);
  });
}
