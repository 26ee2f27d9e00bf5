"""Why a key cannot be used, each with its way out."""

from pathlib import Path

from boros_mcp.protocol.errors import BorosError
from boros_mcp.store.versioned import NewerFormat

_REPLACE = "setup_agent with force=true approves a new key, and revoke_agent needs none."


class AgentLocked(BorosError):
    def __init__(self, why: str = "Its password has not been entered.") -> None:
        super().__init__(
            "AGENT_LOCKED",
            f"The agent key is locked. {why}",
            hint="Call setup_agent for a link on which the owner unlocks it, or set "
            "BOROS_KEY_PASSWORD. Never ask for the password in the chat.",
        )


class WrongPassword(BorosError):
    def __init__(self) -> None:
        super().__init__(
            "WRONG_PASSWORD",
            "The password is wrong, or the key file is damaged.",
            hint=f"Try again. If the password is lost, {_REPLACE}",
        )


class KeychainLocked(BorosError):
    def __init__(self) -> None:
        super().__init__(
            "KEYCHAIN_UNAVAILABLE",
            "The agent key's secret is in the OS keychain, which did not hand it over.",
            hint=f"Unlock the keychain and try again. If the entry is gone, {_REPLACE}",
        )


class KeyDamaged(BorosError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            "KEY_FILE_DAMAGED",
            f"The key file {path} is damaged. It was left as it is.",
            hint=f"Restore it from a backup. Otherwise {_REPLACE}",
        )


class NewerKey(KeyDamaged):
    """Like a damaged key, it stops neither a read nor a revocation. But it is never replaced."""

    def __init__(self, newer: NewerFormat) -> None:
        BorosError.__init__(self, "KEY_FILE_DAMAGED", newer.message, hint=newer.hint)


class KeyExposed(BorosError):
    def __init__(self, path: Path) -> None:
        super().__init__(
            "KEY_FILE_EXPOSED",
            f"Other users of this computer can read or change {path}, so it is not opened.",
            hint=f"Run chmod 600 on it. If someone may have copied it, {_REPLACE}",
        )


class PasswordRequired(BorosError):
    def __init__(self) -> None:
        super().__init__(
            "PASSWORD_REQUIRED",
            "No OS keychain can keep the key here, so it needs a password.",
            hint="Choose a password on the page, or set BOROS_KEY_PASSWORD.",
        )
