import asyncio
import errno
import socket
from collections import Counter

import pytest

from e2sim.__main__ import main
from e2sim.e2ap import transport
from e2sim.e2ap.transport import E2Url, MessageConnection, adopt_socket, connect_to_ric
from e2sim.ric.e2term import create_listener
from tests.command import run
from tests.e2sim.ric.peers import receive_item
from tests.waiting import wait_until_async
from xapp.errors import InputError
from xapp.ric.rmr import Address


async def open_connection(scheme, faults):
    """Return a connection, its receive queue, and the socket at the other end."""
    url, pdus = E2Url(scheme, Address("127.0.0.1", 0)), asyncio.Queue()
    try:
        listener = create_listener(url)
    except InputError as error:
        pytest.skip(str(error))
    with listener:
        url = url._replace(address=Address(*listener.getsockname()))
        local = await connect_to_ric(url, pdus.put_nowait, faults)
        return local, pdus, (await asyncio.get_running_loop().sock_accept(listener))[0]


@pytest.mark.parametrize("scheme", ["tcp", "sctp"])
async def test_pdus_keep_their_boundaries_and_an_oversized_one_is_dropped(scheme):
    faults = Counter()
    local, pdus, sock = await open_connection(scheme, faults)
    remote = await adopt_socket(sock, print, Counter())
    for size in (1, 8193, 8192, 2):
        assert remote.send(bytes(size))
    assert [len(await receive_item(pdus)) for _ in range(3)] == [1, 8192, 2]
    remote.close()
    await wait_until_async(local.closed.is_set)
    assert not local.send(b"late")
    assert faults == {"too_large": 1, "disconnected": 1}


async def test_a_message_socket_is_read_and_written_a_pdu_at_a_time():
    local_socket, remote_socket = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    local_socket.setblocking(False)
    pdus, faults = asyncio.Queue(), Counter()
    local = MessageConnection(local_socket, pdus.put_nowait, faults)
    with remote_socket:
        remote_socket.send(b"one")
        remote_socket.send(b"two")
        assert [await receive_item(pdus), await receive_item(pdus)] == [b"one", b"two"]
        while local.send(b"three"):
            pass
        assert (remote_socket.recv(99), faults) == (b"three", {"peer_stalled": 1})
    await wait_until_async(local.closed.is_set)


async def test_a_frame_received_byte_by_byte_is_reassembled():
    local, pdus, sock = await open_connection("tcp", Counter())
    with sock:
        for byte in b"\0\0\0\3abc":
            local.data_received(bytes([byte]))
        assert await receive_item(pdus) == b"abc"
    local.close()


async def test_a_peer_that_stops_reading_loses_pdus_and_is_disconnected(monkeypatch):
    monkeypatch.setattr(transport, "MAX_STALL_S", 0.05)
    faults = Counter()
    local, _, sock = await open_connection("tcp", faults)
    with sock:
        await wait_until_async(
            lambda: not all(local.send(bytes(8192)) for _ in range(999)) and local.closed.is_set()
        )
    assert faults["peer_stalled"] > 0


def test_sctp_sockets_carry_ppid_70(monkeypatch):
    options = []

    class Socket:
        def __init__(self, *kind):
            options.append(kind)

        def setsockopt(self, *option):
            options.append(option)

        def setblocking(self, blocking):
            pass

    monkeypatch.setattr(socket, "socket", Socket)
    E2Url.parse("sctp://127.0.0.1:1").open_socket()
    ppid = bytes(8) + (70).to_bytes(4) + bytes(20)
    assert options == [(socket.AF_INET, socket.SOCK_STREAM, 132), (132, 3, 1), (132, 10, ppid)]


def test_a_kernel_without_sctp_is_named(monkeypatch):
    def reject_socket(*kind):
        raise OSError(errno.EPROTONOSUPPORT, "Protocol not supported")

    monkeypatch.setattr(socket, "socket", reject_socket)
    ran = run(main, "node", "--e2", "sctp://127.0.0.1:1")
    assert (ran.status, ran.err.count("\n")) == (1, 1)
    assert "this kernel has no SCTP" in ran.err


@pytest.mark.parametrize("url", ["127.0.0.1:1", "udp://127.0.0.1:1", "tcp://127.0.0.1", "tcp://:1"])
def test_a_bad_url_error_names_the_expected_format(url):
    with pytest.raises(InputError, match="expected tcp://HOST:PORT or sctp://HOST:PORT"):
        E2Url.parse(url)
