"""A scripted node and a scripted xApp, which connect to the local RIC over real sockets."""

import asyncio
import json
from collections import Counter

from aiohttp import web

from e2sim.e2ap import messages as m
from e2sim.e2ap import procedures
from e2sim.e2ap.names import format_ran_name, make_gnb_id
from e2sim.e2ap.transport import connect_to_ric
from tests.waiting import wait_until_async
from xapp.e2 import e2ap
from xapp.net.http_server import serve_http
from xapp.ric.rmr import Address, Endpoint, RmrType

LOOPBACK = "127.0.0.1"
POLICY_TYPE = 77
SUBSCRIPTIONS = "/ric/v1/subscriptions"
COMPONENT = {
    "e2nodeComponentInterfaceType": "ng",
    "e2nodeComponentID": ("e2nodeComponentInterfaceTypeNG", {"amf-name": "amf"}),
}


async def receive_item(queue):
    return await asyncio.wait_for(queue.get(), 20)


class ScriptedNode:
    def __init__(self, number):
        self.id = make_gnb_id(number)
        self.name = format_ran_name(self.id)
        self.pdus = asyncio.Queue()

    async def connect(self, url):
        self.connection = await connect_to_ric(url, self.pdus.put_nowait, Counter())

    def send(self, message):
        self.connection.send(procedures.encode_message(message))

    async def receive_message(self):
        return procedures.decode_message(await receive_item(self.pdus))

    def send_setup(self, components=(COMPONENT,)):
        functions = (m.RanFunction(0, b"\xab", 0, "1.2"), m.RanFunction(7, b"\x01", 3, "1.3"))
        self.send(m.SetupRequest(9, self.id, functions, components))

    async def admit_subscription(self):
        message = await self.receive_message()
        self.send(m.SubscriptionResponse(message.request, (1,)))
        return message.request

    def send_indication(self, request, message=b"report"):
        pdu = e2ap.encode_indication(e2ap.Indication(request, 1, b"header", message))
        self.connection.send(pdu)
        return pdu


class ScriptedXapp:
    def __init__(self, name, http):
        self.name, self.http = name, http
        self.messages, self.notifications = asyncio.Queue(), asyncio.Queue()
        self.tables = []
        self.data = Endpoint(lambda message, _: self.messages.put_nowait(message))
        self.control = Endpoint(self._on_table)

    async def start(self, stack):
        for endpoint in (self.data, self.control):
            await endpoint.listen(LOOPBACK, 0)
            stack.push_async_callback(endpoint.close)
        routes = [
            web.post(SUBSCRIPTIONS + "/response", self._on_notification),
            web.get("/config", self._get_config),
        ]
        self.port = await stack.enter_async_context(
            serve_http(routes, Address(LOOPBACK, 0), Counter())
        )

    def _on_table(self, message, origin):
        self.tables.append(message)
        for state in self.data.routes.feed(message.payload.decode()):
            origin.reply(message, RmrType.RMRRM_TABLE_STATE, state.encode())

    async def _on_notification(self, request):
        self.notifications.put_nowait(await request.json())
        return web.Response()

    async def _get_config(self, request):
        return web.json_response([{"config": self.build_registration()["config"]}])

    def build_registration(self):
        ports = [
            {"name": "rmrroute", "port": self.control.name.port},
            {"name": "rmrdata", "txMessages": ["RIC_CONTROL_REQ"], "policies": [POLICY_TYPE]},
        ]
        return {
            "appName": "app",
            "appInstanceName": self.name,
            "httpEndpoint": f"{LOOPBACK}:{self.port}",
            "rmrEndpoint": str(self.data.name),
            "configPath": "/config",
            "config": json.dumps({"messaging": {"ports": ports}}),
        }

    async def register(self):
        assert (
            await self.http.post("/ric/v1/register", json=self.build_registration())
        ).status == 201
        await wait_until_async(lambda: self.data.routes.is_pushed)

    def build_request(self, meid, definition=b"\x01"):
        action = {"ActionID": 1, "ActionType": "report", "ActionDefinition": list(definition)}
        return {
            "ClientEndpoint": {
                "Host": LOOPBACK,
                "HTTPPort": self.port,
                "RMRPort": self.data.name.port,
            },
            "Meid": meid,
            "RANFunctionID": 7,
            "SubscriptionDetails": [
                {"XappEventInstanceId": 5, "EventTriggers": [8, 1], "ActionToBeSetupList": [action]}
            ],
        }

    async def post_subscription(self, body):
        response = await self.http.post(SUBSCRIPTIONS, json=body)
        assert response.status == 201
        return (await response.json())["SubscriptionId"]

    async def receive_outcome(self):
        return (await receive_item(self.notifications))["SubscriptionInstances"][0]

    async def subscribe(self, node, definition=b"\x01"):
        """Returns the REST id and the E2 request id."""
        ids = await asyncio.gather(
            self.post_subscription(self.build_request(node.name, definition)),
            node.admit_subscription(),
        )
        assert (await self.receive_outcome())["E2EventInstanceId"] == ids[1].instance_id
        return ids
