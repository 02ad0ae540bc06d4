"""The guards and limits of the REST port."""

import asyncio

import pytest

from e2sim.ric.options import RicOptions
from e2sim.ric.server import start_ric
from xapp.errors import InputError
from xapp.net import http_server

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "RIC.example:1"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
async def test_only_our_own_names_and_origin_are_served(local_ric, headers, status):
    ric = await local_ric.start(names=("127.0.0.1", "ric.example"))
    assert (await ric.http.get("/v1/nodeb/states", headers=headers)).status == status


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({"Content-Type": "text/plain"}, b"{}", 415),
        (JSON, b"\xff{", 400),
        (JSON, b"[" * 100_000, 400),
        (JSON, b" " * (http_server.MAX_BODY_BYTES + 1), 413),
    ],
    ids=["form", "malformed", "deep", "large"],
)
async def test_a_bad_body_is_refused_and_counted(ric, headers, body, status):
    assert (await ric.http.post("/ric/v1/register", data=body, headers=headers)).status == status
    assert await ric.count_dropped("refused_request") == 1


async def test_a_body_that_never_ends_times_out(ric, monkeypatch):
    monkeypatch.setattr(http_server, "BODY_TIMEOUT_S", 0.05)
    reader, writer = await asyncio.open_connection(*ric.addresses.http)
    writer.write(
        b"POST /ric/v1/register HTTP/1.1\r\nHost: localhost\r\n"
        b"Content-Type: application/json\r\nContent-Length: 9\r\n\r\n{"
    )
    assert b" 400 " in await reader.readline()
    writer.close()


async def test_idle_connections_are_closed_for_new_ones(ric, monkeypatch):
    monkeypatch.setattr(http_server, "MAX_HTTP_CONNECTIONS", 2)
    idle = [await asyncio.open_connection(*ric.addresses.http) for _ in range(5)]
    assert await ric.get_json("/v1/nodeb/states") == []
    assert await idle[0][0].read() == b""
    for _, writer in idle:
        writer.close()


async def test_a_port_in_use_is_named(ric):
    options = RicOptions(http_port=ric.addresses.http.port, rmr_port=0, e2_port=0)
    with pytest.raises(InputError, match=f"HTTP on {ric.addresses.http}: Address already in use"):
        async with start_ric(options):
            pass


def test_binding_every_interface_needs_a_name_for_the_route_tables():
    with pytest.raises(InputError, match="needs --name"):
        RicOptions(bind="0.0.0.0")
