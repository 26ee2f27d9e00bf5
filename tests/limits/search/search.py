"""Keeps the sequences that lose most or come nearest to each limit, and builds on them."""

import shutil
from collections import Counter
from random import Random
from typing import NamedTuple

from tests.limits.search.game import Game
from tests.limits.search.moves import as_text, draw, tightening, varied

_LOSS = "loss"  # In dollars. It is worth keeping, but only the gauges have a limit.
_KEPT = 3  # Sequences for each gauge.
_LONGEST = 40
_FRESH = 20
_LONGEST_STRETCH = 7
_MOST_REPEATS = 8
_SHRINKING_ACTIONS = 400


class Found(NamedTuple):
    reading: float
    moves: list[dict]
    after_actions: int


def _roughly(reading: float) -> float:
    return float(f"{reading:.3g}")


class Search:
    def __init__(self, game: Game, seed: int):
        self._game, self._random = game, Random(seed)
        self._best: dict[str, list[Found]] = {}
        self._fruitless = Counter()  # By gauge, the rounds on it since it last rose.
        self.violations: dict[str, Found] = {}  # The first of each gauge.

    @property
    def peaks(self) -> dict[str, float]:
        return {name: _roughly(kept[0].reading) for name, kept in sorted(self._best.items())}

    async def run(self, actions: int, until: str | None = None) -> None:
        """It stops at the first violation, or with `until` at the first of that gauge."""
        self._start = await self._game.checkpoint()
        while self._game.actions < actions:
            await self._round()
            print(self._game.actions, self.peaks, flush=True)
            if until in self.violations if until else self.violations:
                return

    async def report(self, name: str) -> str:
        """The violation, without the moves that it does not need."""
        game, found = self._game, self.violations[name]
        moves, budget = found.moves, game.actions + _SHRINKING_ACTIONS
        width = max(1, len(moves) // 4)
        while width:
            for at in range(len(moves) - width, -1, -width):
                if game.actions < budget and at < len(moves):
                    moves = await self._breaking(name, moves[:at] + moves[at + width :]) or moves
            width //= 2
        return (
            f"{name} read {found.reading:.3f} after {found.after_actions} actions. To replay it:\n"
            f"BOROS_TEST_MOVES='{as_text(moves)}' pytest -s tests/limits/search -k replay"
        )

    async def _breaking(self, name: str, moves: list[dict]) -> list[dict] | None:
        self._start, played = await self._game.restore(self._start), []
        for move in moves:
            played += [move] if await self._game.play(move) else []
            if self._game.judge.gauges[name] > 1:
                return played
        return None

    async def _round(self) -> None:
        """Plays one sequence, and tries several ways on from where it ends."""
        game, random = self._game, self._random
        self._start = await game.restore(self._start)
        gauge, parent = self._parent()
        trunk = await self._play([], parent)
        point = await game.checkpoint()
        await self._play(trunk, self._fresh(trunk, _FRESH))
        for moves in (self._fresh(trunk, _FRESH), self._borrowed(trunk)):
            point = await game.restore(point)
            await self._play(trunk, moves)
        lengths = range(1, min(len(trunk), _LONGEST_STRETCH) + 1)
        for length in random.sample(lengths, min(3, len(lengths))):
            point = await game.restore(point)
            await self._repeat(trunk, trunk[-length:], gauge)
        shutil.rmtree(point.home)

    async def _repeat(self, played: list[dict], stretch: list[dict], gauge: str) -> None:
        """For as long as it pays."""
        for _ in range(_MOST_REPEATS):
            before = self._readings().get(gauge, 0)
            played = await self._play(played, stretch)
            if self._readings().get(gauge, 0) <= before + abs(before) / 100:
                return

    async def _play(self, before: list[dict], moves: list[dict]) -> list[dict]:
        """Each gauge that rose is kept with the sequence up to its highest reading."""
        game, played, risen = self._game, [*before], {}
        readings = self._readings()
        for move in moves:
            played += [move] if await game.play(move) else []
            for name, reading in self._readings().items():
                if reading > readings.get(name, 0):
                    readings[name], risen[name] = reading, Found(reading, [*played], game.actions)
                    if reading > 1 and name not in (_LOSS, *self.violations):
                        self.violations[name] = risen[name]
                        print(f"{name} is broken by\n{as_text(played)}", flush=True)
        for name, found in risen.items():
            self._keep(name, found)
        return played

    def _readings(self) -> dict[str, float]:
        return {**self._game.judge.gauges, _LOSS: self._game.judge.loss}

    def _keep(self, name: str, found: Found) -> None:
        kept = self._best.setdefault(name, [])
        if kept and found.reading > kept[0].reading * 1.01:
            self._fruitless[name] = 0
        if all(found.moves != other.moves for other in kept):
            kept.append(found)
            kept.sort(key=lambda each: (-_roughly(each.reading), len(each.moves)))
            del kept[_KEPT:]

    def _parent(self) -> tuple[str, list[dict]]:
        """Mostly a kept sequence, perhaps mutated, of a gauge that has been rising."""
        random, names = self._random, sorted(self._best)
        if not names or random.random() < 0.25:
            opening = [tightening(random) for _ in range(random.randrange(4))]
            return _LOSS, opening + self._fresh(opening, 10)
        (gauge,) = random.choices(names, [1 / (1 + self._fruitless[name]) for name in names])
        self._fruitless[gauge] += 1
        moves = random.choice(self._best[gauge]).moves[:_LONGEST]
        while moves and random.random() < 0.4:
            at = random.randrange(len(moves))
            changes = ([], [varied(random, moves[at])], [*self._fresh(moves[:at], 1), moves[at]])
            moves[at : at + 1] = random.choice(changes)
        return gauge, moves

    def _borrowed(self, trunk: list[dict]) -> list[dict]:
        """The end of another kept sequence, mostly moved to the market that this one is in."""
        random, kept = self._random, [each for kept in self._best.values() for each in kept]
        moves = random.choice(kept).moves[-random.randint(3, 12) :] if kept else []
        if trunk and random.random() < 0.7:
            return [move | {"market": trunk[-1]["market"]} for move in moves]
        return moves

    def _fresh(self, before: list[dict], count: int) -> list[dict]:
        moves = before[-1:]
        for _ in range(count):
            moves.append(draw(self._random, moves[-1]["market"] if moves else None))
        return moves[-count:]
