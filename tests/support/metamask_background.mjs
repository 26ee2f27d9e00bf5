// MetaMask's own validation of requests, and its signing, over stdin and stdout as JSON lines.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { resolve } = createRequire(`${process.argv[2]}/`);
const load = (name) => import(resolve(`@metamask/${name}`));
const { createWalletMiddleware } = await load("eth-json-rpc-middleware");
const { JsonRpcEngineV2 } = await load("json-rpc-engine/v2");
const { signTypedData } = await load("eth-sig-util");

const operations = {
  /** Gives what MetaMask would put to its user. */
  validate(account, chainId, asked) {
    const shown = async (params) => params;
    const wallet = createWalletMiddleware({
      getAccounts: async (_origin, scope) => (scope === `eip155:${chainId}` ? [account] : []),
      processTransaction: shown,
      processTypedMessageV4: shown,
    });
    const context = { origin: "page", scope: `eip155:${chainId}` };
    const engine = JsonRpcEngineV2.create({ middleware: [wallet] });
    return engine.handle({ jsonrpc: "2.0", id: 1, ...asked }, { context });
  },
  sign: (key, data) =>
    signTypedData({ privateKey: Buffer.from(key.slice(2), "hex"), data: JSON.parse(data), version: "V4" }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [id, operation, ...parameters] = JSON.parse(line);
  let reply;
  try {
    reply = { result: await operations[operation](...parameters) };
  } catch (error) {
    reply = { error: { code: error.code ?? -32603, message: error.message } };
  }
  console.log(JSON.stringify([id, reply]));
}
