"""Real Chromium, with npm's headless-web3-provider as a wallet that shares no code with us.

Import the fixtures `_chromium`, `_wallet_host` and `browser` into a conftest or a test module.

    wallet = await browser.wallet()          # The owner's, announced through EIP-6963.
    tab = await browser.open(url, wallet)
    await tab.connect(); await tab.click("Deposit"); await tab.shows("Deposited")
    await tab.inspect("deposit-done")        # axe-core and layout, light and dark

Any console error, CSP violation or request to another origin fails the test. With
BOROS_TEST_SHOTS=folder, `inspect` also saves the page in both themes and widths.
"""

import asyncio
import itertools
import json
import os
import shutil
import uuid
from collections.abc import Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.async_api import async_playwright, expect

from boros_mcp.sandbox.actors import OWNER, private_key
from boros_mcp.sandbox.npm import npm_package

WALLET_PACKAGE = "headless-web3-provider@0.3.2"
AXE_PACKAGE = "axe-core@4.14.1"
REJECTED = {"error": {"code": 4001, "message": "User rejected the request."}}

_SIZES = {"desktop": {"width": 1200, "height": 800}, "phone": {"width": 360, "height": 740}}
_PATIENCE_MS = 30_000
_PROVIDERS = """(wallets => {
  window.testWallets = {};
  addEventListener("securitypolicyviolation", (e) => console.error("CSP", e.violatedDirective));
  for (const { id, name, announces } of wallets) {
    const listeners = [];
    const provider = {
      on: (event, listener) => listeners.push([event, listener]),
      async request(asked) {
        const { result, error } = await window.askTestWallet(id, asked);
        if (error) throw error;
        return result;
      },
    };
    testWallets[id] = (event, value) => listeners.forEach(([e, f]) => e === event && f(value));
    window.ethereum ??= provider;
    const icon = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 2 2'>"
      + "<circle cx='1' cy='1' r='1' fill='coral'/></svg>";
    const detail = { info: { uuid: id, rdns: `test.${id}`, name, icon }, provider };
    const announce = () => dispatchEvent(new CustomEvent("eip6963:announceProvider", { detail }));
    if (announces) addEventListener("eip6963:requestProvider", announce);
  }
})"""

Reply = dict
Hook = Callable[[dict, Callable[..., Awaitable[Reply]]], Awaitable[Reply]]


class WalletHost:
    def __init__(self, process):
        self._process = process
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future] = {}
        self.reader = asyncio.create_task(self._read())

    async def ask(self, *message) -> Reply:
        number = next(self._numbers)
        reply = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._process.stdin.write(json.dumps([number, *message]).encode() + b"\n")
        return await reply

    async def _read(self):
        async for line in self._process.stdout:
            number, reply = json.loads(line)
            if not (waiting := self._waiting.pop(number)).done():
                waiting.set_result(reply)


class Wallet:
    """`hooks[method](request, proceed)` stands between the page and the wallet."""

    script = None  # Of a wallet that brings its own provider.

    def __init__(self, host: WalletHost, rpc_url: str, name: str, announces: bool):
        self.id, self.name, self.announces = uuid.uuid4().hex, name, announces
        self.requests: list[dict] = []
        self.hooks: dict[str, Hook] = {}
        self.pages = []
        self._host, self._rpc_url = host, rpc_url

    def asked(self, method: str = "eth_sendTransaction") -> list:
        return [each["params"] for each in self.requests if each["method"] == method]

    def answer(self, method: str, reply: Reply) -> None:
        async def hook(request, proceed):
            return reply

        self.hooks[method] = hook

    async def request(self, asked: dict) -> Reply:
        async def proceed(changed: dict = asked) -> Reply:
            return await self._host.ask("request", self.id, changed)

        self.requests.append(asked)
        hook = self.hooks.get(asked["method"])
        return await (hook(asked, proceed) if hook else proceed())

    async def change_account(self, actor: str, *, tell: bool = True) -> None:
        await self._host.ask("changeAccount", self.id, private_key(actor))
        if tell:
            await self._emit("accountsChanged", [actor])

    async def change_chain(self, chain_id: int, *, tell: bool = True) -> None:
        await self._host.ask("changeChain", self.id, chain_id, self._rpc_url)
        if tell:
            await self._emit("chainChanged", hex(chain_id))

    async def _emit(self, event: str, value) -> None:
        for page in self.pages:
            if not page.is_closed():
                await page.evaluate("([i, e, v]) => testWallets[i](e, v)", [self.id, event, value])


class Tab:
    def __init__(self, page, axe: str):
        self.page = page
        self._axe = axe

    def button(self, name: str):
        return self.page.get_by_role("button", name=name, exact=True)

    async def click(self, name: str) -> None:
        await self.button(name).click()

    async def connect(self, name: str = "Test wallet") -> None:
        """Unless the page has restored the connection by itself."""
        choice = self.page.locator(".choices button", has_text=name)
        await expect(choice.or_(self.page.locator(".connected"))).to_be_visible()
        await choice.evaluate_all("buttons => buttons[0]?.click()")
        await expect(self.page.locator(".connected")).to_contain_text(name)

    async def fill(self, label: str, text: str) -> None:
        await self.page.get_by_label(label).first.fill(text)

    async def shows(self, *texts: str) -> None:
        for text in texts:
            await expect(self.page.locator("main")).to_contain_text(text, use_inner_text=True)

    async def inspect(self, name: str) -> None:
        page, shots = self.page, os.environ.get("BOROS_TEST_SHOTS")
        if not await page.evaluate("'axe' in window"):
            await page.evaluate(self._axe)
        checked = [("dark", "phone"), ("light", "desktop")]
        others = [("light", "phone"), ("dark", "desktop")] if shots else []
        for theme, size in others + checked:
            await page.emulate_media(color_scheme=theme)
            await page.set_viewport_size(_SIZES[size])
            if shots:
                await page.screenshot(path=f"{shots}/{name}.{size}-{theme}.png", full_page=True)
            if (theme, size) in checked:
                found = await page.evaluate("axe.run({resultTypes: ['violations']})")
                serious = [v for v in found["violations"] if v["impact"] in ("serious", "critical")]
                assert not [(v["id"], v["nodes"][0]["html"]) for v in serious], name
                assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")


class Browser:
    def __init__(self, context, host: WalletHost, sandbox, axe: str):
        self.context = context
        self.complaints: list[str] = []
        self._host, self._sandbox, self._axe = host, sandbox, axe

    async def wallet(self, actor: str = OWNER, name="Test wallet", *, announces=True) -> Wallet:
        rpc_url = self._sandbox.env["ARBITRUM_RPC"]
        wallet = Wallet(self._host, rpc_url, name, announces)
        chain_id = self._sandbox.network.chain_id
        await self._host.ask("create", wallet.id, private_key(actor), chain_id, rpc_url)
        return wallet

    async def open(self, url: str, *wallets: Wallet) -> Tab:
        """The first wallet owns window.ethereum."""
        page, by_id = await self.context.new_page(), {wallet.id: wallet for wallet in wallets}
        for wallet in wallets:
            wallet.pages.append(page)

        def requested(request):
            if urlsplit(request.url).hostname not in ("127.0.0.1", "localhost", None):
                self.complaints.append(f"It asked for {request.url}")

        page.on("request", requested)
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("console", lambda m: m.type == "error" and self.complaints.append(m.text))
        await page.expose_function("askTestWallet", lambda id_, asked: by_id[id_].request(asked))
        plain = [wallet for wallet in wallets if not wallet.script]
        described = [{"id": w.id, "name": w.name, "announces": w.announces} for w in plain]
        await page.add_init_script(f"{_PROVIDERS}({json.dumps(described)})")
        for script in filter(None, (wallet.script for wallet in wallets)):
            await page.add_init_script(script)
        await page.goto(url)
        return Tab(page, self._axe)

    def excuse(self, text: str) -> None:
        """For the console error that a refusal causes, where a test has asked for one."""
        self.complaints[:] = [each for each in self.complaints if text not in each]


@pytest.fixture(scope="session")
async def _chromium():
    # The shell opens a page in a sixth of the time, because it has no window around it.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("No Chromium on PATH. On Debian: apt-get install chromium-headless-shell")
    expect.set_options(timeout=_PATIENCE_MS)
    # No name but our own resolves, so the browser's background services reach nobody.
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    async with async_playwright() as playwright:
        options = [offline, "--no-proxy-server", "--disable-gpu", "--disable-software-rasterizer"]
        chromium = await playwright.chromium.launch(executable_path=program, args=options)
        axe = await asyncio.to_thread(npm_package, AXE_PACKAGE)
        yield chromium, (axe / "axe.min.js").read_text()
        await chromium.close()


@asynccontextmanager
async def wallet_host(script_name: str, spec: str):
    package = await asyncio.to_thread(npm_package, spec)
    script, pipe = Path(__file__).with_name(script_name), asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        "node", script, package, stdin=pipe, stdout=pipe, limit=2**24
    )
    host = WalletHost(process)
    yield host
    process.stdin.close()
    await asyncio.gather(process.wait(), host.reader)


@pytest.fixture(scope="session")
async def _wallet_host(_chromium):
    async with wallet_host("headless_wallet.cjs", WALLET_PACKAGE) as host:
        yield host


@pytest.fixture
async def browser(_chromium, _wallet_host, sandbox, _holder):
    """Closes before the servers do, so that their end is no console error."""
    chromium, axe = _chromium
    context = await chromium.new_context(viewport=_SIZES["desktop"], reduced_motion="reduce")
    context.set_default_timeout(_PATIENCE_MS)
    opened = Browser(context, _wallet_host, sandbox, axe)
    yield opened
    complaints = list(opened.complaints)
    await context.close()
    assert not complaints, complaints
