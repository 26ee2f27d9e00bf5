// Keeps the dashboard current while its tab is in view.

import { Gone, Unanswered, call, post, show, showProblem } from "./page.js";

const REFRESH_SECONDS = 15;
const RETRY_SECONDS = 3;
const PATIENCE_SECONDS = 60;
const NO_ANSWER = "The program behind it did not answer. The page keeps trying.";
const [board, problem, exit] = ["board", "problem", "exit"].map((id) => document.getElementById(id));
let timer;
let page = 0; // Of the events.

async function refresh() {
  clearTimeout(timer);
  if (document.hidden) return;
  let seconds = REFRESH_SECONDS;
  try {
    const signal = AbortSignal.timeout(PATIENCE_SECONDS * 1000);
    const asked = page;
    const { html } = await call(`${location.pathname}/content${page ? `?page=${page}` : ""}`, { signal });
    if (asked === page) show(board, html);
    showProblem(problem, "");
  } catch (error) {
    showProblem(problem, `This page is out of date. ${error instanceof Unanswered ? NO_ANSWER : error.message}`);
    if (error instanceof Unanswered) seconds = RETRY_SECONDS;
    else if (error instanceof Gone) return;
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, seconds * 1000);
}

exit?.addEventListener("click", async () => {
  try {
    location.assign((await post(`${location.pathname}/exit`)).url);
  } catch (error) {
    showProblem(problem, `${error.message} In a terminal, run: boros-mcp emergency-exit`);
  }
});
board.addEventListener("click", ({ target }) => {
  if (!target.dataset.page) return;
  page = Number(target.dataset.page);
  refresh();
});
document.addEventListener("visibilitychange", refresh);
refresh();
