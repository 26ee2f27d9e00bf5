"""The error bodies that Boros's API sends."""

import re
from typing import Any, Self


class ApiError(Exception):
    """Raised by a handler to answer `{errorCode, message, data}`, as most endpoints do."""

    def __init__(self, code: str, message: Any, status: int = 400) -> None:
        super().__init__(message)
        self.status = status
        self.body: dict[str, Any] = {"errorCode": code, "message": message, "data": {}}

    @classmethod
    def plain(cls, status: int, message: str) -> Self:
        """The `{statusCode, message}` form of the relay and the rate limiter."""
        error = cls("HTTP_EXCEPTION", message, status)
        error.body = {"statusCode": status, "message": message}
        return error

    @classmethod
    def reverted(cls, name: str) -> Self:
        """A contract's error: MHMarketNotExists has the code MH_MARKET_NOT_EXISTS."""
        code = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).upper()
        return cls(code, f"{name}()")

    @classmethod
    def throttled(cls) -> Self:
        return cls.plain(429, "ThrottlerException: Too Many Requests")
