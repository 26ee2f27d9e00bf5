// Keeps a copy of a finished page that needs no server, for last-result.js to show.

import { element } from "./page.js";

const ENDED =
  "The program behind this page has ended, so this is the result as it last stood. " +
  "Go back to your assistant for anything more.";

// A private window may have no service workers, and then a reload finds nothing.
navigator.serviceWorker?.register("/r/last-result.js").catch(() => {});

export function keepResult() {
  const copy = document.documentElement.cloneNode(true);
  const rules = [...document.styleSheets].flatMap((sheet) => [...sheet.cssRules]);
  copy.querySelector("form").replaceWith(element("p", { className: "notice" }, ENDED));
  copy.querySelector("main").removeAttribute("data-setup");
  copy.querySelector(".brand img").src = copy.querySelector("[rel=icon]").href;
  for (const loaded of copy.querySelectorAll("script, noscript, [rel=stylesheet]")) loaded.remove();
  const style = `<style>${rules.map((rule) => rule.cssText).join("")}</style>`;
  try {
    sessionStorage.setItem(location.pathname, copy.innerHTML.replace("</head>", () => `${style}</head>`));
  } catch {
    // Storage is full or forbidden. The page itself is whole.
  }
}
