import asyncio
import socket

import pytest

from tests.waiting import wait_until_async
from tests.xapp.peers import (
    RmrPeer,
    find_free_port,
)
from xapp.errors import InputError
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import Address, Endpoint, Message, connection, encode_frame


@pytest.fixture
async def sender():
    sender = await RmrPeer.start()
    yield sender
    await sender.close()


async def test_messages_arrive_whole_and_in_order(sender, peer):
    payloads = [bytes([n]) * (n * 400) for n in range(50)]
    assert all(sender.send_to(peer.name, Message(1, payload)) for payload in payloads)
    await wait_until_async(lambda: len(peer.received[1]) == len(payloads))
    assert [message.payload for message in peer.received[1]] == payloads
    assert peer.received[1][0].source == str(sender.name)


async def test_a_call_gets_its_reply_or_none(sender, peer):
    echo = Endpoint(lambda message, origin: origin.reply(message, 2, message.payload))
    await echo.listen(LOOPBACK, 0)
    replies = await asyncio.gather(
        *(sender.call(echo.name, Message(1, p), 20) for p in (b"a", b"b"))
    )
    assert [(reply.mtype, reply.payload) for reply in replies] == [(2, b"a"), (2, b"b")]
    assert await sender.call(peer.name, Message(1), 0.05) is None
    await echo.close()


async def test_a_peer_may_start_late_and_restart(sender):
    address = Address(LOOPBACK, find_free_port())
    await wait_until_async(lambda: not sender.send_to(address, Message(1)))
    assert sender.faults["unreachable"]
    for _ in range(2):
        late_peer = await RmrPeer.start(address.port)
        await wait_until_async(
            lambda late_peer=late_peer: (
                sender.send_to(address, Message(1)) and late_peer.received[1]
            )
        )
        await late_peer.close()


async def test_a_peer_that_stops_reading_is_dropped_and_blocks_no_other(sender, peer, monkeypatch):
    with socket.create_server((LOOPBACK, 0)) as unread_server:
        address = Address(*unread_server.getsockname())

        def send_burst():
            for _ in range(100):
                sender.send_to(address, Message(1, bytes(8000)))
            return sender.faults["peer_stalled"]

        await wait_until_async(send_burst)
        sender.send_to(peer.name, Message(2))
        await wait_until_async(lambda: peer.received[2])
        monkeypatch.setattr(connection, "MAX_STALL_S", 0.0)
        sender.send_to(address, Message(1))
        assert sender.send_to(address, Message(1)), "a new connection is opened"


async def test_invalid_data_closes_only_its_own_connection(sender, peer):
    reader, writer = await asyncio.open_connection(*peer.name)
    writer.write(encode_frame(Message(1), b"x:1") + b"GET / HTTP/1.1\r\n\r\n")
    assert await reader.read() == b""
    writer.close()
    sender.send_to(peer.name, Message(2))
    await wait_until_async(lambda: peer.received[2])
    assert len(peer.received[1]) == 1 and peer.faults == {"malformed": 1}


async def test_idle_connections_are_closed_before_active_ones(sender, peer, monkeypatch):
    monkeypatch.setattr(connection, "MAX_CONNECTIONS", 4)
    sender.send_to(peer.name, Message(1))
    await wait_until_async(lambda: peer.received[1])
    idle = [await asyncio.open_connection(*peer.name) for _ in range(10)]
    await wait_until_async(lambda: sum(reader.at_eof() for reader, _ in idle) == 7)
    assert sender.send_to(peer.name, Message(2))
    await wait_until_async(lambda: peer.received[2])
    for _, writer in idle:
        writer.close()


async def test_a_handler_that_raises_loses_only_that_message(sender):
    quotients = []
    raising = Endpoint(lambda message, _: quotients.append(1 // message.mtype))
    await raising.listen(LOOPBACK, 0)
    for mtype in (0, 1):
        sender.send_to(raising.name, Message(mtype))
    await wait_until_async(lambda: quotients)
    assert raising.faults == {"handler_error": 1}
    await raising.close()


async def test_a_busy_port_is_named(peer):
    with pytest.raises(InputError, match=f"RMR on {peer.name}: Address already in use"):
        await RmrPeer.start(peer.name.port)
