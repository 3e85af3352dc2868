"""Runs `unseenet-node` with quick ripening and short timers. Its rules stay as they are."""

import asyncio
import os
import signal
from types import SimpleNamespace

import quick_ripening
from unseenet.cli import node_main
from unseenet.node import peering, pulling, server

RETRY_SECONDS = 1.0


class HastyFeeder(peering.Feeder):
    def __init__(self, node, peer, socks_port=None):
        super().__init__(node, peer, socks_port, retry=RETRY_SECONDS)


class HastyNode(server.Node):
    async def serve(self, host, port):
        # With no delay the feed keeps the order of arrival, so the native network loses nothing to a race.
        self.config.forward_delay = (0.0, 0.0)
        # Storing an article and queueing it are separate commits, and dying between them loses it in either
        # network. This way the end is still abrupt, but falls between two articles.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, os._exit, 0)
        return await super().serve(host, port)


quick_ripening.install()
peering.Feeder = HastyFeeder
server.Node = HastyNode
# The wait before the first pull is drawn from 5 to 60 s, and no setting changes it.
pulling.random = SimpleNamespace(uniform=lambda least, most: least)
node_main()
