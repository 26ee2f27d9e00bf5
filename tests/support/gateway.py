"""An office network on loopback: a forward proxy, and TLS under a root certificate of our own.

Whatever host the proxy is asked for, it connects to the sandbox alone.
"""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST = "boros.invalid"
SERVICES = ("BOROS_API_URL", "ARBITRUM_RPC", "BOROS_ARCHIVE_URL")


def certify(folder: Path) -> tuple[Path, ssl.SSLContext]:
    """A self-signed certificate for HOST, and a server's context that presents it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, HOST)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1)
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, root, secret = serialization.Encoding.PEM, folder / "root.pem", folder / "key.pem"
    root.write_bytes(certificate.public_bytes(pem))
    plain = serialization.NoEncryption()
    secret.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(root, secret)
    return root, context


class Gateway:
    def __init__(self, env: dict[str, str], session: aiohttp.ClientSession, root: Path):
        self.root = root
        self.address = ""
        self.refusal: int | None = None
        self.asked: list[str] = []  # The head of each request to the proxy.
        self.arrived: list[web.BaseRequest] = []  # What reached the service through a tunnel.
        self.tls_port = 0
        self._session = session
        self._upstream = env["ARBITRUM_RPC"].removesuffix("/rpc")
        self.env = {n: env[n].replace(self._upstream, f"https://{HOST}") for n in SERVICES}

    async def tunnel(self, reader, writer):
        self.asked.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(f"HTTP/1.1 {self.refusal or 200} Proxy\r\n\r\n".encode())
        if self.refusal:
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.tls_port)
        await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))

    async def service(self, request: web.BaseRequest) -> web.Response:
        self.arrived.append(request)
        url, body = self._upstream + request.raw_path, await request.read()
        headers = {"Content-Type": "application/json"}
        async with self._session.request(request.method, url, data=body, headers=headers) as reply:
            content = await reply.read()
            return web.Response(status=reply.status, body=content, content_type=reply.content_type)


async def _pipe(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
    writer.close()


@asynccontextmanager
async def run_gateway(env: dict[str, str], folder: Path):
    root, context = certify(folder)
    async with aiohttp.ClientSession() as session:
        gateway = Gateway(env, session, root)
        service = RawTestServer(gateway.service)
        await service.start_server(ssl=context)
        proxy = await asyncio.start_server(gateway.tunnel, "127.0.0.1", 0)
        gateway.tls_port = service.port
        gateway.address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        try:
            yield gateway
        finally:
            proxy.close()
            await service.close()
