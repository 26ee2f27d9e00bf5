// A service worker. Once its program has ended, a reloaded result shows what the tab last saw.
// It stores nothing: the copy is in the tab's sessionStorage, and ends with the tab.

const STOPPED = "The program behind this page has stopped. Your assistant can tell you how things stand.";

function restored() {
  const nonce = crypto.randomUUID();
  const page = `<!doctype html><html lang="en"><meta charset="utf-8"><title>boros-mcp</title>
    <link rel="icon" href="data:,"><p>${STOPPED}</p><script nonce="${nonce}">
    const kept = sessionStorage.getItem(location.pathname);
    if (kept) document.documentElement.innerHTML = kept;</script>`;
  const policy = `default-src 'none'; script-src 'nonce-${nonce}'; style-src 'unsafe-inline'; img-src data:`;
  const headers = { "Content-Type": "text/html", "Content-Security-Policy": `${policy}; frame-ancestors 'none'` };
  return new Response(page, { headers });
}

addEventListener("install", () => skipWaiting());
addEventListener("fetch", (event) => {
  if (event.request.mode === "navigate") event.respondWith(fetch(event.request).catch(restored));
});
