// What every page does with its server and its own elements.

/** A reason to stop that is worded for the person reading the page. */
export class Problem extends Error {}

/** The server no longer knows this page, or is no longer there. */
export class Gone extends Problem {}

/** One request got no answer, which does not show that the server has gone for good. */
export class Unanswered extends Gone {}

export async function call(path, options = {}) {
  let reply;
  try {
    reply = await fetch(path, options);
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Unanswered("The program behind this page has stopped. Your assistant can tell you how things stand.");
  }
  if (reply.status === 404) throw new Gone("This link is no longer open.");
  if (!reply.ok) throw new Problem(`Something went wrong (HTTP ${reply.status}). Try again.`);
  const answer = await reply.json();
  if (!answer.problem) return answer;
  // A hint that names a tool or a variable is meant for the assistant.
  const { message, hint } = answer.problem;
  throw new Problem(hint.includes("_") ? message : `${message} ${hint}`);
}

export const post = (path, body = {}) => call(path, { method: "POST", body: JSON.stringify(body) });

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const shown = new WeakMap();

/** Shows HTML that the server has escaped, keeping what was typed and unfolded. */
export function show(target, html) {
  if (shown.get(target) === html) return;
  shown.set(target, html);
  const edited = [...target.querySelectorAll("[data-edited]")];
  const unfolded = [...target.querySelectorAll("details[open] > summary")].map((s) => s.textContent);
  const focused = target.contains(document.activeElement) && document.activeElement.id;
  target.innerHTML = html;
  for (const input of edited) document.getElementById(input.id)?.replaceWith(input);
  for (const summary of target.querySelectorAll("summary")) {
    summary.parentElement.open = unfolded.includes(summary.textContent);
  }
  if (focused) document.getElementById(focused)?.focus();
}

export function showProblem(target, text) {
  target.replaceChildren(...(text ? [element("p", { className: "notice bad" }, text)] : []));
}
