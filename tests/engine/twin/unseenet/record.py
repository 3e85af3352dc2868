"""Plays every scene against a scratch node, and writes the steps to DIRECTORY/steps.jsonl.

Usage: record.py SEED HOST:PORT DIRECTORY
"""

import asyncio
import sys

import quick_ripening
from scenes import SCENES
from stage import POSTAGE_BITS, Stage
from unseenet.client import session


async def record(seed, address, directory):
    for scene in SCENES:
        stage = Stage(scene.__name__, seed, address, directory)
        await scene(stage)
        for person in stage.people:
            await person.close()


quick_ripening.install()
session.DEFAULT_POW = POSTAGE_BITS
asyncio.run(record(*sys.argv[1:]))
