"""The real-time driver, against a scripted RIC on a real socket."""

import asyncio
import time
from collections import Counter

import pytest

from e2sim.e2ap import messages as m
from e2sim.e2ap import procedures
from e2sim.e2ap.transport import E2Url, adopt_socket
from e2sim.node import realtime
from e2sim.node.agent import Agent
from e2sim.node.host import create_agents
from e2sim.node.realtime import RealTimeNode
from e2sim.node.setup_schedule import SetupSchedule
from e2sim.ric.e2term import create_listener
from e2sim.scene.scenario import load_scenario
from tests.e2sim.e2ap.pdus import CLOCK, create_subscription, encode_control
from tests.e2sim.ric.peers import receive_item
from tests.waiting import wait_until_async
from xapp.ric.rmr import Address


class ScriptedRic:
    def __init__(self, listener):
        self.listener = listener
        self.url = E2Url("tcp", Address(*listener.getsockname()))
        self.connection = None

    def start(self, **options):
        (agent,) = create_agents(load_scenario(None, {"ues": 1}), range(1, 2))
        self.cell = agent.cell
        self.node = RealTimeNode(Agent(self.cell, 1, CLOCK), self.url, **options)
        self.task = asyncio.create_task(self.node.run())
        return self.node

    async def accept(self, answer=None):
        self.pdus = asyncio.Queue()
        sock, _ = await asyncio.get_running_loop().sock_accept(self.listener)
        self.connection = await adopt_socket(sock, self.pdus.put_nowait, Counter())
        setup = procedures.decode_message(await receive_item(self.pdus))
        self.send(answer or m.SetupResponse(setup.transaction, (), setup.components))

    def send(self, message):
        self.connection.send(procedures.encode_message(message))

    async def subscribe(self):
        self.send(create_subscription())
        assert isinstance(
            procedures.decode_message(await receive_item(self.pdus)), m.SubscriptionResponse
        )
        assert (
            procedures.get_procedure(await receive_item(self.pdus))
            == procedures.Procedure.INDICATION
        )


@pytest.fixture
async def ric():
    with create_listener(E2Url("tcp", Address("127.0.0.1", 0))) as listener:
        yield (ric := ScriptedRic(listener))
        ric.task.cancel()
        await asyncio.wait([ric.task])
        if ric.connection:
            ric.connection.close()


async def test_the_scene_can_wait_for_an_xapp_and_ends_on_time(ric):
    node = ric.start(seconds=0.25, await_subscription=True)
    await ric.accept()
    await wait_until_async(lambda: node.connected)
    assert ric.cell.time_s == 0
    await ric.subscribe()
    await ric.task
    assert (node.finished, ric.cell.time_s, node.agent.stats.indications) == (True, 0.25, 7)


async def test_controls_are_delayed_by_the_added_delay(ric, monkeypatch):
    monkeypatch.setattr(realtime, "MAX_DELAYED_CONTROLS", 2)
    node = ric.start(delay_s=0.3)
    await ric.accept()
    await ric.subscribe()
    for aoa_deg in (10, 20, 30):
        ric.connection.send(encode_control(ric.cell, aoa_deg))
    await wait_until_async(lambda: ric.cell.get_ue_views()[0].steered_deg == 30)
    assert min(node.agent.stats.loop_delays_s) >= 0.3
    assert (node.agent.stats.controls_applied, node.faults) == (2, {"delay_queue_full": 1})


async def test_a_lost_connection_ends_subscriptions_and_the_next_setup_waits_for_the_holdoff(ric):
    node = ric.start(schedule=SetupSchedule(holdoff_s=0.4))
    await ric.accept()
    await ric.subscribe()
    lost_s, scene_s = time.monotonic(), ric.cell.time_s
    ric.connection.close()
    await ric.accept()
    assert time.monotonic() - lost_s >= 0.4
    assert not node.agent.subscriptions
    assert ric.cell.time_s > scene_s
    await ric.subscribe()


async def test_a_refused_setup_is_repeated_after_the_time_to_wait(ric, caplog):
    node = ric.start()
    refused_s = time.monotonic()
    await ric.accept(m.SetupFailure(1, ("misc", "om-intervention"), 1))
    await ric.accept()
    assert time.monotonic() - refused_s >= 1
    await wait_until_async(lambda: node.connected)
    assert "is refused (om-intervention), and tries again in 1 s" in caplog.text


async def test_a_node_that_falls_behind_logs_a_warning(ric, caplog):
    node = ric.start()
    advance = ric.cell.advance
    ric.cell.advance = lambda until_s: time.sleep(0.08) or advance(until_s)
    await wait_until_async(lambda: node.lost_s)
    assert "is behind real time" in caplog.text
