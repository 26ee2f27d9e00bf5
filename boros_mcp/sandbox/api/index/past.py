"""The logs of blocks that the chain no longer has, in files that never change once written."""

import gzip
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boros_mcp.files import write_atomically

Log = dict[str, Any]
_FIELDS = (
    *("address", "topics", "data", "logIndex", "transactionHash"),
    *("blockNumber", "blockHash", "blockTimestamp"),
)


@dataclass
class PastLogs:
    folder: Path = Path()
    ends: tuple[int, ...] = ()
    """The last block of each file, oldest first."""

    @property
    def last_block(self) -> int:
        return self.ends[-1] if self.ends else -1

    def path(self, end: int) -> Path:
        return self.folder / f"{end}.json.gz"

    def logs(self) -> Iterator[Log]:
        for end in self.ends:
            yield from json.loads(gzip.decompress(self.path(end).read_bytes()))

    def add(self, logs: Sequence[Log], end: int) -> None:
        """Takes the `logs` of all further blocks up to `end`."""
        rows = [{name: log[name] for name in _FIELDS} for log in logs]
        write_atomically(self.path(end), gzip.compress(json.dumps(rows).encode(), 6))
        self.ends += (end,)
