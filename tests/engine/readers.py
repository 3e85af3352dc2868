"""Reads and posts with two real clients, and prints all that they see.

Usage: readers.py HOST:PORT GROUP KEY_BOUND_GROUP POST POST POST_WITH_FILE FILE
"""

import asyncio
import datetime
import nntplib
import sys

from unseenet.core.blobs import blob_id
from unseenet.nntp import Client

address, group, key_bound = sys.argv[1:4]
first, second, with_file, file = (text.encode() for text in sys.argv[4:])


async def with_the_library():
    client = await Client.connect(address)
    print("capabilities", sorted(await client.fetch_capabilities()))
    print("active", await client.list_active())
    print("group", await client.group(key_bound), await client.group(group))
    print("article", await client.article("2"), await client.article("<no@such>"))
    print("manifests", await client.manifests_all([(key_bound, None), (group, None)]))
    print("reconcile", await client.reconcile([f"{0:064} end L 0"]))

    watcher = await Client.connect(address)
    print("watch", await watcher.command(f"XUN-WATCH {group}"))
    print("post", await client.post(first))
    print("event", await watcher.reader.readline())
    print("done", await watcher.command("DONE"), await watcher.group(group))
    print("again", await client.post(first))
    print("forged", await client.post(second + b"Forged.\r\n"))

    print("stage", await client.blobpost(blob_id(file), file))
    print("post", await client.post(with_file))
    print("blob", await client.blob(blob_id(file)) == file)
    # Every octet value, in more than one piece.
    binary = bytes(range(256)) * 1000 + b"\r\n.\r\nQUIT\r\n"
    print("binary", await client.blobpost(blob_id(binary), binary))
    print("spoiled", await client.blobpost(blob_id(b"other"), binary))
    print("news", await client.newnews("*", "20200101 000000"))
    await client.quit()


def with_nntplib():
    host, port = address.split(":")
    with nntplib.NNTP(host, int(port), readermode=True) as server:
        print("list", server.list(), server.descriptions("*"))
        print("post", server.post(second))
        _, count, low, high, _ = server.group(group)
        print("group", count, low, high)
        print("over", server.over((low, high)), server.xhdr("Subject", f"{low}-"))
        for number in range(low, high + 1):
            print(server.stat(number), server.head(), server.body(), server.article())
        print("news", server.newnews("*", datetime.date(2020, 1, 1)))
        for refused in (lambda: server.group("no.such"), server.next):
            try:
                print(refused())
            except nntplib.NNTPError as error:
                print("refused", error)


asyncio.run(with_the_library())
with_nntplib()
