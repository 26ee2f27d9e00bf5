"""The operating system's keychain, where there is one that can be trusted with a secret."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

_SERVICE = "boros-mcp"
# Long enough to answer the system's prompt, and shorter than a client waits for a tool.
_PROMPT_SECONDS = 25
# Other back ends that keyring may find, such as keyrings.alt, keep secrets in plain files.
_TRUSTED = {"SecretService", "libsecret", "kwallet", "macOS", "Windows"}

_log = logging.getLogger(__name__)
_reads: dict[str, Future[bytes | None]] = {}  # By entry, those that nobody answered in time.


def _backend() -> KeyringBackend | None:
    import keyring

    chosen = keyring.get_keyring()
    candidates: list[KeyringBackend] = getattr(chosen, "backends", [chosen])
    trusted = {f"keyring.backends.{name}" for name in _TRUSTED}
    return next((one for one in candidates if type(one).__module__ in trusted), None)


def _ask[T](question: Callable[[KeyringBackend], T]) -> Future[T | None]:
    """The answer is None if there is no keychain, or it refuses."""
    answer: Future[T | None] = Future()
    answer.set_running_or_notify_cancel()

    def work() -> None:
        try:
            answer.set_result(question(backend) if (backend := _backend()) else None)
        except Exception as error:  # Each back end has exceptions of its own.
            _log.debug("The keychain did not answer: %s", type(error).__name__)
            answer.set_result(None)

    # A daemon, unlike the loop's own threads, lets the process end while a prompt is open.
    threading.Thread(target=work, daemon=True).start()
    return answer


async def _in_time[T](answer: Future[T | None]) -> T | None:
    try:
        async with asyncio.timeout(_PROMPT_SECONDS):
            return await asyncio.wrap_future(answer)
    except TimeoutError:
        return None


async def is_available() -> bool:
    return bool(await _in_time(_ask(lambda _: True)))


async def read(entry: str) -> bytes | None:
    """A prompt stays open after we give up, so the next try takes its answer and opens no other."""
    answer = _reads.get(entry)
    if answer is None or (answer.done() and answer.result() is None):
        answer = _reads[entry] = _ask(
            lambda ring: bytes.fromhex(ring.get_password(_SERVICE, entry) or "") or None
        )
    if secret := await _in_time(answer):
        _reads.pop(entry, None)
    return secret


async def write(entry: str, secret: bytes) -> bool:
    _reads.pop(entry, None)
    await _in_time(_ask(lambda ring: ring.set_password(_SERVICE, entry, secret.hex())))
    return await read(entry) == secret


async def delete(entry: str) -> None:
    _reads.pop(entry, None)
    await _in_time(_ask(lambda ring: ring.delete_password(_SERVICE, entry)))
