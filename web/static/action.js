// Carries requests from the server to the wallet and its answers back. The server decides all else.

import { keepResult } from "./keep-result.js";
import { Gone, Problem, call, pause, post, show, showProblem } from "./page.js";
import { WalletPicker } from "./wallet-picker.js";
import { accountOf, builtInWallet, canBatch, chainOf, ensureChain, isRejection } from "./wallets.js";

const setup = JSON.parse(document.querySelector("main").dataset.setup);
const byId = (id) => document.getElementById(id);
const [form, go, problem] = ["form", "go", "problem"].map(byId);

class WrongAccount extends Problem {
  constructor(found) {
    super(
      state.walletProblem ||
        `This is for the account ${state.owner}, but your wallet is on ${found ?? "none"}. ` +
          "Switch the account in your wallet to go on.",
    );
  }
}

let state = null;
let running = false;
let resumes = false;
let gone = false;
let wasMismatch = false;
let explained = 0;
let poll = new AbortController();
let onState = () => {};

const extraWallets = setup.builtInWallet && setup.act ? [builtInWallet(`${setup.act}/wallet`)] : [];
const picker =
  setup.needsWallet && setup.act
    ? new WalletPicker(byId("wallets"), extraWallets, walletChanged, report)
    : null;

const isOver = () => state?.phase === "over";
const isOwner = (account) =>
  account && (!state.owner || [state.owner.toLowerCase(), state.signer].includes(account));

function report(error) {
  gone ||= error instanceof Gone;
  const said = isRejection(error) ? "You declined in the wallet." : `The wallet said: ${error?.message}`;
  // A finished page needs its server only for a next step.
  const matters = !isOver() || state.guiding || state.status === "unknown";
  showProblem(problem, matters && (error instanceof Problem ? error.message : said.slice(0, 300)));
  renderControls();
}

function walletChanged() {
  if (isOver()) return;
  showProblem(problem, "");
  poll.abort();
  renderControls();
  if (state && picker.account && isOwner(picker.account) && resumes) act(run);
}

function renderControls() {
  if (!state) return;
  const connected = !picker || picker.account;
  const mismatch = picker?.account && !isOwner(picker.account) && !isOver();
  // Only the server knows who may act for a Safe.
  if (mismatch && state.account === picker.account) {
    showProblem(problem, new WrongAccount(picker.account).message);
  } else if (wasMismatch && !mismatch) {
    showProblem(problem, "");
  }
  wasMismatch = mismatch;
  // A Safe's signers can take days, and the owner may stop waiting for them.
  const isWaiting = state.phase === "confirming";
  go.hidden = isWaiting;
  byId("wallets").hidden = isOver() || gone;
  byId("wallets").inert = running;
  byId("fields").inert = running;
  byId("buttons").hidden = gone || (isOver() ? !state.guiding : isWaiting && !state.isProposal);
  byId("decline").hidden = isOver();
  byId("decline").textContent = isWaiting ? "Stop waiting" : "Decline";
  go.disabled = running || (!isOver() && (!connected || mismatch || state.blocked));
  const again = state.mayLand || state.phase === "asked";
  go.textContent = isOver() ? "Continue" : again && !running ? "Ask the wallet again" : setup.button;
  const caution =
    "Your wallet may still hold the earlier request. Open it, and answer that one first." +
    (setup.addsUp ? " If you ask again and confirm both, the funds can move twice." : "");
  // A note says more exactly what became of the request, as when the relay has lost it.
  const explained = state.hasNote && !setup.addsUp;
  const asksAgain = again && !explained && !running && !isOver() && !byId("buttons").hidden;
  if (byId("caution").textContent !== (asksAgain ? caution : "")) {
    showProblem(byId("caution"), asksAgain && caution);
  }
  const minutes = Math.ceil(state.secondsLeft / 60);
  const [count, unit] = minutes > 90 ? [Math.round(minutes / 60), "hour"] : [minutes, "minute"];
  byId("expiry").textContent =
    isOver() || gone ? "" : `This link closes in ${count} ${unit}${count === 1 ? "" : "s"}.`;
}

function render(fresh) {
  const justEnded = fresh.phase === "over" && !isOver();
  state = fresh;
  for (const [id, html] of Object.entries(state.parts)) show(byId(id), html);
  if (justEnded) {
    // The link's own token is spent, so a reload must go to the result.
    history.replaceState(null, "", setup.watch);
    showProblem(problem, "");
    byId("summary").focus();
    scrollTo(0, 0);
  }
  if (isOver()) keepResult();
  showMagnitudes();
  renderControls();
  onState();
  if (resumes && !isOver() && state.signer && state.signer === picker?.account) act(run);
  if (form.querySelector("[data-edited]")) explain().catch(report);
}

/** A number field has no separators, and one zero too many is ten times the limit. */
function showMagnitudes() {
  const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  for (const input of form.querySelectorAll(".dollars input")) {
    input.parentElement.dataset.short = input.value >= 1e4 ? short.format(input.value) : "";
  }
}

/** Keeps the sentence under the limits true to the figures as they are typed. */
async function explain() {
  if (!byId("consequence") || !setup.act || state.phase !== "ready") return;
  const turn = ++explained;
  const fields = Object.entries(typed()).filter(([name]) => form.elements[name].type !== "password");
  const body = { account: picker?.account, chainId: 0, form: Object.fromEntries(fields) };
  const { text } = await post(`${setup.act}/consequence`, body);
  if (turn === explained) byId("consequence")?.replaceChildren(text);
}

async function watch() {
  let since = -1;
  while (!isOver() || state.keepsChanging) {
    poll = new AbortController();
    const query = new URLSearchParams({ since, stays: true });
    if (picker?.account) query.set("account", picker.account);
    try {
      render(await call(`${setup.watch}/state?${query}`, { signal: poll.signal }));
      since = state.version;
    } catch (error) {
      since = -1;
      if (error.name === "AbortError") continue;
      report(error);
      if (gone) return onState();
      await pause(3);
    }
  }
}

/** Resolves when the state has caught up with `version`, and is not waiting for the chain. */
function settled(version) {
  return new Promise((resolve) => {
    onState = () => (gone || (state.version >= version && state.phase !== "confirming")) && resolve();
    onState();
  });
}

async function checkWallet({ ask }) {
  await ensureChain(picker.provider, setup.chain, { ask });
  const account = await accountOf(picker.provider);
  if (!isOwner(account)) throw new WrongAccount(account);
  return account;
}

async function askWallet({ request, number }, account) {
  const answer = (body) => post(`${setup.watch}/answer`, { number, ...body });
  try {
    // The wallet may have moved while the server was preparing the request.
    if ((await checkWallet({ ask: false })) !== account) throw new Problem("The account changed.");
  } catch (error) {
    await answer({ withheld: true });
    throw error;
  }
  let result;
  try {
    result = await picker.provider.request(request);
  } catch (error) {
    const answered = await answer({ rejected: isRejection(error) });
    if (isRejection(error)) return answered;
    throw error;
  }
  return answer({ result: [result, result?.id].find((each) => typeof each === "string") ?? "" });
}

function typed() {
  const inputs = [...form.elements].filter((input) => input.name);
  const value = (input) => (input.type === "checkbox" && !input.checked ? "off" : input.value);
  return Object.fromEntries(inputs.map((input) => [input.name, value(input)]));
}

async function run() {
  // The server asks nothing for a tab that has missed another's request, and so has not warned.
  let seen = state.requests;
  do {
    const account = picker ? await checkWallet({ ask: true }) : null;
    const chainId = picker ? await chainOf(picker.provider) : 0;
    const batches = Boolean(picker) && (await canBatch(picker.provider, setup.chain));
    const next = await post(`${setup.act}/next`, { account, chainId, form: typed(), seen, batches });
    await settled((next.request ? await askWallet(next, account) : next).version);
    if (!next.request) return;
    seen = next.number;
  } while (state.phase === "ready" && !state.hasNote && !gone);
}

async function follow() {
  location.assign((await post(`${setup.watch}/continue`, { form: typed() })).url);
}

async function act(work) {
  if (running) return;
  [running, resumes] = [true, false];
  showProblem(problem, "");
  renderControls();
  try {
    await work();
  } catch (error) {
    resumes = error instanceof WrongAccount;
    report(error);
    poll.abort();
  }
  running = false;
  renderControls();
  if (problem.firstChild) (form.querySelector("[type=password]") ?? go).focus();
}

async function relayReads() {
  const answerTo = async ({ id, method, params }) => {
    try {
      return { id, result: await picker.provider.request({ method, params }) };
    } catch (error) {
      return { id, error: { message: error?.message, data: error?.data?.data ?? error?.data } };
    }
  };
  let delivery = {};
  while (!isOver() && !gone) {
    if (!picker.provider) {
      await pause(0.2);
      continue;
    }
    const { number, batch } = await post(`${setup.watch}/reads`, delivery);
    if (batch) await ensureChain(picker.provider, setup.chain).catch(report);
    delivery = batch ? { number, answers: await Promise.all(batch.map(answerTo)) } : {};
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  act(isOver() ? follow : run);
});
form.addEventListener("input", ({ target }) => {
  target.dataset.edited = "";
  showMagnitudes();
  if (target.type !== "password") explain().catch(report);
  // An amount that suits one token can be a fortune in another.
  const amount = form.elements[{ tokenId: "amount", gasTokenId: "gasAmount" }[target.name]];
  if (amount) Object.assign(amount, { value: "" }).dataset.edited = "";
});
byId("decline").addEventListener("click", () => post(`${setup.act}/decline`).catch(report));
watch();
if (setup.readsThroughWallet && picker) relayReads().catch(report);
