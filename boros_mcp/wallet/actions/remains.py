"""What an account still has on Boros that no transaction of the owner's wallet can end."""

from collections.abc import Sequence

from boros_mcp.execution.known_stops import LiveStop
from boros_mcp.protocol.units import WAD, about, date_text, usd_text
from boros_mcp.venue.api.directory import Directory
from boros_mcp.venue.holdings import Holdings
from boros_mcp.wallet.actions.stop_sections import in_words
from boros_mcp.wallet.facts import Facts, Funds, InVault
from boros_mcp.wallet.screen import Row, Section


class Remains:
    """Dollars are shown where a price is at hand. Nothing is asked of the API."""

    def __init__(self, held: Holdings, directory: Directory) -> None:
        self.held, self._assets = held, directory.known.assets

    def amount(self, token_id: int, cash: int) -> str:
        text, asset = about(cash, self.held.token_name(token_id)), self._assets.get(token_id)
        return f"{text} ({usd_text(cash * asset.price // WAD)})" if asset and asset.price else text

    @property
    def vaults(self) -> list[Row]:
        return [
            Row(self.held.names[market_id].symbol, self.amount(share.token_id, share.value))
            for market_id, share in self.held.amms.items()
        ]

    @property
    def funds(self) -> list[Row]:
        rows = [
            Row(
                "Cross margin"
                if acc.is_cross
                else f"Isolated margin, {self.held.market_name(acc.market_id)}",
                self.amount(acc.token_id, account.equity),
            )
            for acc, account in self.held.accounts.items()
            if account.equity
        ]
        return rows + [
            Row(
                "Being withdrawn",
                self.amount(token_id, pending.amount),
                note=f"Boros pays it out after {date_text(pending.ready_at)}.",
            )
            for token_id, pending in self.held.withdrawals.items()
        ]

    @property
    def facts(self) -> Facts:
        held, symbol = self.held, self.held.token_name
        return Facts(
            remaining_vaults=tuple(
                InVault(market_id=i, collateral=symbol(share.token_id), value=share.value)
                for i, share in held.amms.items()
            ),
            pending_withdrawals=tuple(
                Funds(token_id=i, symbol=symbol(i), amount=each.amount, available_at=each.ready_at)
                for i, each in held.withdrawals.items()
            ),
            remaining_collateral=tuple(
                Funds(
                    token_id=acc.token_id,
                    symbol=symbol(acc.token_id),
                    amount=account.equity,
                    market_id=None if acc.is_cross else acc.market_id,
                )
                for acc, account in held.accounts.items()
                if account.equity
            ),
        )

    def stops(self, title: str, stops: Sequence[LiveStop]) -> Section:
        return Section(title, points=[in_words(stop, self.held.names) for stop in stops])
