// Runs before the page's own scripts, and stands between them and the server.
// Playwright's routes would do, but they switch off the cache, and every load would compile Plotly again.
(() => {
  const send = fetch;
  const waiting = [];
  const matches = (pattern, path) => pattern !== null && new RegExp(pattern).test(path);
  const network = (window.network = {
    /** Patterns for paths under `api/`: replies that wait for `release`, and requests that fail. */
    held: null,
    failing: null,
    /** Of a failure. 0 is a server that has stopped. */
    status: 0,
    /** The lines of a reply, by path, in place of the server's. */
    canned: {},
    /** Explore's search for its frontier would take seconds of every test. Null lets it through. */
    frontier: [{ answer: { points: [] } }],
    asked: [],
    release() {
      network.held = network.failing = null;
      for (const resolve of waiting.splice(0).reverse()) resolve();
    },
  });

  window.fetch = async (url, options = {}) => {
    const path = url.replace("api/", "");
    const isFrontier = path === "search" && options.body && document.body.dataset.place === "explore";
    network.asked.push(isFrontier ? "frontier" : path);
    if (matches(network.failing, path)) {
      if (!network.status) throw new TypeError("Failed to fetch");
      return new Response("", { status: network.status });
    }
    if (matches(network.held, path)) await new Promise((resolve) => waiting.push(resolve));
    const lines = isFrontier ? network.frontier : options.body && network.canned[path];
    return lines ? new Response(lines.map((line) => JSON.stringify(line)).join("\n")) : send(url, options);
  };
})();
