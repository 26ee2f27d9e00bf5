// Finds the browser's wallets, and makes sure of their chain and account.

import { Problem, pause, post } from "./page.js";

/** Calls back with every wallet so far, as `{id, name, icon, provider}`, whenever one appears. */
export function discover(onChange) {
  const announced = new Map();
  const report = () => {
    const legacy = { id: "legacy", name: "Browser wallet", provider: window.ethereum };
    onChange(announced.size || !window.ethereum ? [...announced.values()] : [legacy]);
  };
  window.addEventListener("eip6963:announceProvider", ({ detail: { info, provider } }) => {
    const icon = String(info.icon).startsWith("data:image/") ? info.icon : null;
    const id = info.rdns || info.uuid;
    announced.set(id, { id, name: String(info.name).slice(0, 40), icon, provider });
    report();
  });
  window.addEventListener("ethereum#initialized", report);
  window.dispatchEvent(new Event("eip6963:requestProvider"));
  report();
}

export function builtInWallet(path) {
  async function request(asked) {
    const { result, error } = await post(path, { jsonrpc: "2.0", id: 1, ...asked });
    if (error) throw error;
    return result;
  }
  return { id: "built-in", name: "Sandbox wallet", icon: "/static/mark.svg", provider: { request } };
}

const codes = (error) => [error?.code, error?.data?.originalError?.code];

export const isRejection = (error) =>
  codes(error).includes(4001) || /user (rejected|denied|cancel)/i.test(error?.message ?? "");

// MetaMask sometimes gives the words under a general code, without 4902.
const isUnknownChain = (error) =>
  codes(error).includes(4902) || /unrecognized chain/i.test(error?.message ?? "");

export const chainOf = async (provider) => Number(await provider.request({ method: "eth_chainId" }));

/** The selected account in lower case, or null. With `ask`, the wallet may prompt for access. */
export async function accountOf(provider, { ask = false } = {}) {
  const accounts = await provider.request({ method: ask ? "eth_requestAccounts" : "eth_accounts" });
  return accounts?.[0]?.toLowerCase() ?? null;
}

/** Whether the wallet makes several calls in one transaction (EIP-5792). Not all will say. */
export async function canBatch(provider, chain) {
  const ask = async () => {
    // Safe's app knows its address only as it gives it, with the checksum.
    const [account] = await provider.request({ method: "eth_accounts" });
    const all = await provider.request({ method: "wallet_getCapabilities", params: [account] });
    const { atomic, atomicBatch } = all[chain.chainId];
    return atomic?.status === "supported" || atomicBatch?.supported === true;
  };
  return Promise.race([ask().catch(() => false), pause(2).then(() => false)]);
}

async function requestSwitch(provider, chain) {
  const switching = { method: "wallet_switchEthereumChain", params: [{ chainId: chain.chainId }] };
  try {
    await provider.request(switching);
  } catch (error) {
    if (!isUnknownChain(error) || !chain.rpcUrls?.length) throw error;
    await provider.request({ method: "wallet_addEthereumChain", params: [chain] });
    await provider.request(switching);
  }
}

/** A wallet may claim to have switched and not have, so only a fresh reading counts. */
export async function ensureChain(provider, chain, { ask = true } = {}) {
  const wanted = Number(chain.chainId);
  if ((await chainOf(provider)) === wanted) return;
  if (ask) await requestSwitch(provider, chain).catch(() => {});
  const found = await chainOf(provider);
  if (found !== wanted) {
    throw new Problem(
      `Your wallet is on chain ${found}, but this is for ${chain.chainName}. ` +
        "Nothing is sent until you switch it.",
    );
  }
}
