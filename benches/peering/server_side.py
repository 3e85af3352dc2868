"""The real server's side of the benchmarks.

fill DATABASE COUNT               gives a new database an index of COUNT items
reconcile DATABASE ADDRESS HIDDEN runs the server's own client, without the first HIDDEN items
"""

import asyncio
import base64
import bisect
import hashlib
import sys
import time
from pathlib import Path

from unseenet.core import reconcile
from unseenet.core.store import KB_LEVELS, Store
from unseenet.nntp import Client

NEVER = 2**40


def row(number: int) -> tuple[bytes, str, str, bytes, int]:
    """The same item as `fixtures::item`."""

    def text(prefix: str, length: int) -> str:
        digest = hashlib.sha256(f"{prefix}{number}".encode()).digest()
        return base64.b32encode(digest)[:length].decode().lower()

    group, message_id = f"profile@{text('g', 16)}", f"<{text('m', 32)}@unseenet>"
    key = reconcile.item_key(group)
    summand = reconcile.item_hash(key, reconcile.item_value(message_id))
    return key, group, message_id, summand.to_bytes(32, "big"), NEVER


def fill(database: str, count: int) -> None:
    rows = sorted(map(row, range(count)))
    sums: dict[tuple[int, int], tuple[int, int]] = {}
    for key, _, _, summand, _ in rows:
        first_digits, value = int.from_bytes(key[:2], "big"), int.from_bytes(summand, "big")
        for level in range(KB_LEVELS + 1):
            cell = (level, first_digits >> 4 * (KB_LEVELS - level))
            items, total = sums.get(cell, (0, 0))
            sums[cell] = (items + 1, total + value)
    db = Store(Path(database)).db
    db.execute("PRAGMA cache_size = -2000000")
    db.executemany("INSERT INTO kb_items VALUES (?, ?, ?, ?, ?)", rows)
    db.executemany(
        "INSERT INTO kb_sums VALUES (?, ?, ?, ?)",
        [(*cell, items, (total % 2**256).to_bytes(32, "big")) for cell, (items, total) in sums.items()],
    )
    db.commit()


class Lacking:
    """A store's items, less the first few that `row` makes."""

    def __init__(self, database: str, hidden: int) -> None:
        self.store = Store(Path(database))
        rows = sorted(map(row, range(hidden)))
        self.hidden = {key for key, *_ in rows}
        self.keys = [int.from_bytes(key, "big") for key, *_ in rows]
        self.summands = [int.from_bytes(summand, "big") for _, _, _, summand, _ in rows]

    def kb_count_sum(self, low: int, high: int) -> tuple[int, int]:
        count, total = self.store.kb_count_sum(low, high)
        gone = self.summands[bisect.bisect_left(self.keys, low) : bisect.bisect_left(self.keys, high)]
        return count - len(gone), (total - sum(gone)) % 2**256

    def kb_items(self, low: int, high: int) -> list[tuple[bytes, str]]:
        return [item for item in self.store.kb_items(low, high) if item[0] not in self.hidden]


async def ask(source: Lacking, address: str) -> None:
    """Prints the differences found and the seconds."""
    client = await Client.connect(address)
    await client.command("AUTHINFO USER instep")
    await client.command("AUTHINFO PASS benchmark", (281,))
    started = time.monotonic()
    result = await reconcile.reconcile(client.reconcile, source, max_rounds=4096)
    print(len(result.need), time.monotonic() - started)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["fill", database, count]:
            fill(database, int(count))
        case ["reconcile", database, address, hidden]:
            asyncio.run(ask(Lacking(database, int(hidden)), address))
        case _:
            sys.exit(__doc__)
