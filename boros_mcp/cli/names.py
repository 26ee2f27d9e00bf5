"""How tools and their parameters are spelt on the command line."""

import re


def command_name(tool_name: str) -> str:
    return tool_name.replace("_", "-")


def option_name(parameter: str) -> str:
    """`marketId` is `market-id`."""
    return re.sub("(?<=[a-z0-9])(?=[A-Z])|_", "-", parameter).lower()
