"""A TCP proxy on loopback that applies a rule to each complete message.

It listens at `PROXY_HOST`, on the same port as the server behind it. A process is
proxied by advertising that address, with no other change to its configuration.
"""

import asyncio
import contextlib
import re
import threading
from collections import Counter

from xapp.ric.addresses import LOOPBACK

PROXY_HOST = "127.0.0.2"


async def read_e2(stream):
    head = await stream.readexactly(4)
    return head + await stream.readexactly(int.from_bytes(head))


async def read_rmr(stream):
    head = await stream.readexactly(4)
    return head + await stream.readexactly(int.from_bytes(head, "little") - 4)


async def read_http(stream):
    head = await stream.readuntil(b"\r\n\r\n")
    length = re.search(rb"(?i)\r\ncontent-length: *(\d+)", head)
    return head + await stream.readexactly(int(length[1]) if length else 0)


def encode_e2_frame(pdu):
    return len(pdu).to_bytes(4) + pdu


def get_rmr_type(frame):
    return int.from_bytes(frame[50:54])


class Direction:
    """One direction of one connection."""

    back: Direction

    def __init__(self, proxy, writer, to_server):
        self.proxy, self.writer, self.to_server = proxy, writer, to_server
        self.muted = False

    def send(self, message):
        if not self.muted and not self.writer.is_closing():
            self.writer.write(message)
            if self.to_server and self.proxy.read is read_rmr:
                self.proxy.delivered[get_rmr_type(message)] += 1

    def send_later(self, delay_s, message):
        asyncio.get_running_loop().call_later(delay_s, self.send, message)

    def close_connections(self, last_bytes=b""):
        if not self.writer.is_closing():
            self.writer.write(last_bytes)
        self.writer.close()
        self.back.writer.close()


class Proxy:
    """`rule(way, message)` runs in the network's thread. Set it at any time."""

    def __init__(self, network, port, read):
        self.port, self.read = port, read
        self.rule = Direction.send
        self.delivered = Counter()
        """Whole RMR frames written to the server, by type."""
        self._network = network
        self._directions = set()

    def clear_faults(self):
        self.rule = Direction.send

    def close_connections(self):
        """Close every connection. New ones are forwarded."""
        self._apply_to_directions(Direction.close_connections)

    def inject(self, data, to_server):
        self._apply_to_directions(
            lambda direction: direction.to_server == to_server and direction.send(data)
        )

    def _apply_to_directions(self, action):
        async def apply_action():
            for direction in list(self._directions):
                action(direction)

        self._network.run_coroutine(apply_action())

    async def forward_connection(self, client_reader, client_writer):
        with (
            contextlib.suppress(OSError, asyncio.CancelledError),
            contextlib.closing(client_writer),
        ):
            server_reader, server_writer = await asyncio.open_connection(LOOPBACK, self.port)
            up, down = Direction(self, server_writer, True), Direction(self, client_writer, False)
            up.back, down.back = down, up
            await asyncio.gather(
                self._forward_messages(client_reader, up),
                self._forward_messages(server_reader, down),
            )

    async def _forward_messages(self, reader, direction):
        self._directions.add(direction)
        try:
            with contextlib.suppress(OSError, asyncio.IncompleteReadError):
                while True:
                    message = await self.read(reader)
                    self.rule(direction, message)
        finally:
            self._directions.discard(direction)
            direction.close_connections()


class ProxyThread:
    """The thread in which the proxies run."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._servers = []
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error):
        self.run_coroutine(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run_coroutine(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(60)

    def start_proxy(self, port, read):
        proxy = Proxy(self, port, read)
        self._servers.append(
            self.run_coroutine(asyncio.start_server(proxy.forward_connection, PROXY_HOST, port))
        )
        return proxy

    async def _close(self):
        for server in self._servers:
            server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, asyncio.sleep(0), return_exceptions=True)
