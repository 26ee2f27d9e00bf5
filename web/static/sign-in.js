// Has the owner's wallet sign a client in, and then returns to that client.

import { Problem, showProblem } from "./page.js";
import { WalletPicker } from "./wallet-picker.js";
import { builtInWallet, ensureChain, isRejection } from "./wallets.js";

const setup = JSON.parse(document.querySelector("main").dataset.setup);
const [form, go, decline, problem, wallets] = ["form", "go", "decline", "problem", "wallets"].map(
  (id) => document.getElementById(id),
);
const extraWallets = setup.builtInWallet ? [builtInWallet(setup.builtInWallet)] : [];
const picker = new WalletPicker(wallets, extraWallets, () => (go.disabled = !picker.account), report);

function report(error) {
  const said = isRejection(error) ? "You declined in the wallet." : `That failed: ${error?.message}`;
  showProblem(problem, error instanceof Problem ? error.message : said.slice(0, 300));
}

async function sign() {
  const level = form.elements.trade?.checked ? "trade" : "read";
  await ensureChain(picker.provider, setup.chain);
  const params = [picker.account, JSON.stringify(setup.messages[level])];
  return { level, signature: await picker.provider.request({ method: "eth_signTypedData_v4", params }) };
}

async function answer(signing) {
  showProblem(problem, "");
  form.inert = true;
  try {
    const body = JSON.stringify({ request: setup.request, signed: await signing?.() });
    const reply = await (await fetch(location.pathname, { method: "POST", body })).json();
    if (!reply.redirect) throw new Problem(reply.error_description);
    location.replace(reply.redirect);
  } catch (error) {
    form.inert = false;
    report(error);
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  answer(sign);
});
decline.addEventListener("click", () => answer(null));
