"""Everything that can be set, from variables and options. Imported at start-up, so kept light."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    ValidationError,
    field_validator,
)

from boros_mcp.protocol.errors import InvalidSetting
from boros_mcp.protocol.network import ARBITRUM_ONE, Network

Module = Literal["market", "account", "trading", "wallet", "analysis"]
MODULES: tuple[Module, ...] = get_args(Module)

_Url = Annotated[str, StringConstraints(pattern=r"^https?://[^\s/]+\S*$")]
_Lower = BeforeValidator(str.lower)
# How clients and shells spell a reference to a variable, where they have left it as it was.
_UNEXPANDED = re.compile(r"\$\{[^}]*\}|\{env:[^}]*\}|^(\$[A-Z_]+|%[A-Za-z_]+%)([/\\]|$)")


def _variable(name: str) -> str:
    return "ARBITRUM_RPC" if name == "rpc_url" else f"BOROS_{name.upper()}"


def as_list(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


class Settings(BaseModel):
    """A field is read from BOROS_ and its name in capitals, except for ARBITRUM_RPC."""

    model_config = ConfigDict(frozen=True, alias_generator=_variable, populate_by_name=True)

    rpc_url: _Url = Field("https://arb1.arbitrum.io/rpc", repr=False)
    api_url: _Url = "https://api-boros.pendle.finance/apis"
    archive_url: _Url = "https://historical-data.boros.finance"
    deployment: Network = ARBITRUM_ONE
    home: Path = Field(Path("~/.boros-mcp"), validate_default=True)
    profile: Annotated[str, _Lower, Field(pattern="^[a-z0-9][a-z0-9_-]{0,31}$")] = "default"
    sandbox: bool = False
    sandbox_wallet: _Url | None = Field(None, repr=False)
    read_only: bool = False
    modules: tuple[Module, ...] = MODULES
    toolset: Annotated[Literal["core", "full"], _Lower] = "full"
    cu_per_minute: int = Field(200, ge=10)
    no_browser: bool = False
    mcp_pretty: bool = False
    key_password: SecretStr | None = None
    http_token: SecretStr | None = None
    notify: SecretStr | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _Lower] = "info"

    @classmethod
    def load(cls, environ: Mapping[str, str] = os.environ, **options: Any) -> Self:
        """An option outranks its variable. An empty variable or a None option is not set."""
        values: dict[str, Any] = {}
        for name in cls.model_fields:
            text = environ.get(_variable(name), "")
            # A password is taken as it is: a key may already be encrypted with it.
            if name != "key_password" and _UNEXPANDED.search(text := text.strip()):
                raise InvalidSetting(
                    f"{_variable(name)} refers to another variable, which was not expanded.",
                    hint="Write the value itself there. A path may start with ~.",
                )
            if (value := text or None if options.get(name) is None else options[name]) is not None:
                values[_variable(name)] = value
        try:
            return cls.model_validate(values)
        except ValidationError as invalid:
            first = invalid.errors(include_input=False)[0]
            raise InvalidSetting(
                f"{first['loc'][0]}: {first['msg'].removeprefix('Value error, ')}.",
                hint="Correct that variable or its option, and start again.",
            ) from None

    @field_validator("deployment", mode="before")
    @classmethod
    def _pinned_on_arbitrum(cls, value: Any) -> Network:
        network = Network.model_validate_json(value) if isinstance(value, str) else value
        if network.is_live and network != ARBITRUM_ONE:
            raise ValueError("the addresses on Arbitrum One are pinned and cannot be replaced")
        return Network.model_validate(network)

    @field_validator("modules", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return as_list(value.lower()) if isinstance(value, str) else value

    @field_validator("home")
    @classmethod
    def _absolute(cls, value: Path) -> Path:
        try:
            return value.expanduser().absolute()
        except RuntimeError:
            raise ValueError("it starts with ~, but names no user's home folder") from None

    @property
    def network_dir(self) -> Path:
        """Sandbox and live never share a key or a journal."""
        network = self.deployment
        return self.home / ("arbitrum" if network.is_live else f"chain-{network.chain_id}")

    @property
    def profile_dir(self) -> Path:
        return self.network_dir / "profiles" / self.profile
