// Puts MetaMask's own provider in the page. Its stream leads to the test, not to an extension.

import { initializeProvider } from "@metamask/providers";
import { Duplex } from "readable-stream";

window.installMetaMask = (wallet) => {
  const connectionStream = new Duplex({
    objectMode: true,
    read() {},
    write({ id, method, params }, _, done) {
      window
        .askTestWallet(wallet, { method, params })
        .then((reply) => this.push({ jsonrpc: "2.0", id, ...reply }));
      done();
    },
  });
  const icon = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg'/>";
  const uuid = "00000000-0000-0000-0000-000000000000";
  initializeProvider({
    connectionStream,
    providerInfo: { uuid, name: "MetaMask", icon, rdns: "io.metamask" },
    shouldSendMetadata: false,
    shouldAnnounceCaip294: false,
  });
};
