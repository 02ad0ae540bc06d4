"""The REST APIs of appmgr, e2mgr, submgr and the A1 mediator, with fault injection."""

import asyncio
import itertools
from collections import defaultdict

from aiohttp import web

from tests.xapp.peers import NODE, fetch_text
from xapp.control.policy import POLICY_TYPE_ID
from xapp.e2.beam.codec import OID, VERSION
from xapp.ric.addresses import LOOPBACK
from xapp.ric.rmr import Address
from xapp.ric.submgr import NOTIFICATION_PATH

_POLICIES_PATH = f"/A1-P/v2/policytypes/{POLICY_TYPE_ID}/policies"
FIRST_INSTANCE_ID = 7


def build_function(function_id, oid=OID, revision=VERSION):
    """A RAN function as e2mgr encodes it: without zero values, and with an unknown field."""
    fields = {"ranFunctionId": function_id, "ranFunctionRevision": revision, "ranFunctionOid": oid}
    return {name: value for name, value in fields.items() if value} | {"newerField": 1}


async def send_notification(port, subscription_id, outcome):
    body = {"SubscriptionId": subscription_id, "SubscriptionInstances": [outcome]}
    assert (await fetch_text(port, NOTIFICATION_PATH, "POST", json=body))[0] == 200


class MockServices:
    """`faults[handler_name]` lists replacements for the next responses of that handler.

    A replacement is an HTTP status, a body in bytes, or "hang".
    """

    def __init__(self):
        self.nodes = {NODE: [build_function(300)]}
        self.connection_statuses = {}
        self.policies = {}
        self.instances = {}
        self.subscriptions = {}
        """The request of each REST id."""
        self.listed = {}
        """The entry of each REST id in submgr's list."""
        self.removes_routes = True
        """If false, a deleted subscription stays in `listed`."""
        self.outcomes = []
        """Replacements for the next notifications. None sends no notification."""
        self.lost_response_count = 0
        self.requests = []
        self.faults = defaultdict(list)
        self._numbers = itertools.count()

    def get_bodies(self, handler_name):
        return [body for name, body in self.requests if name == handler_name]

    def get_state_changes(self):
        return [name for name, _ in self.requests if not name.startswith(("list", "get"))]

    async def start(self):
        app = web.Application()
        for method, path, handler in (
            ("POST", "/ric/v1/register", self.register),
            ("POST", "/ric/v1/deregister", self.deregister),
            ("GET", "/ric/v1/xapps", self.list_xapps),
            ("GET", "/v1/nodeb/states", self.list_nodes),
            ("GET", "/v1/nodeb/{name}", self.get_node),
            ("POST", "/ric/v1/subscriptions", self.subscribe),
            ("GET", "/ric/v1/subscriptions", self.list_subscriptions),
            ("DELETE", "/ric/v1/subscriptions/{name}", self.unsubscribe),
            ("GET", _POLICIES_PATH, self.list_policies),
            ("GET", _POLICIES_PATH + "/{name}", self.get_policy),
        ):
            app.router.add_route(method, path, self._wrap_handler(handler))
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, 0).start()
        self.url = f"http://{LOOPBACK}:{self._runner.addresses[0][1]}"

    async def close(self):
        await self._runner.cleanup()

    def _wrap_handler(self, handler):
        async def handle_request(request):
            body = await request.json() if request.can_read_body else request.match_info.get("name")
            self.requests.append((handler.__name__, body))
            if not self.faults[handler.__name__]:
                return await handler(body)
            fault = self.faults[handler.__name__].pop(0)
            if fault == "hang":
                await asyncio.Event().wait()
            return web.Response(**{"body" if isinstance(fault, bytes) else "status": fault})

        return handle_request

    async def register(self, body):
        self.instances[body["appInstanceName"]] = Address.parse(body["rmrEndpoint"])
        return web.Response(status=201)

    async def deregister(self, body):
        self.instances.pop(body["appInstanceName"], None)
        return web.Response(status=204)

    async def list_xapps(self, _):
        instances = [
            {"name": name, "ip": host, "port": port}
            for name, (host, port) in self.instances.items()
        ]
        return web.json_response([{"name": "beam-xapp", "instances": instances}])

    async def list_nodes(self, _):
        statuses = dict.fromkeys(self.nodes, "CONNECTED") | self.connection_statuses
        return web.json_response(
            [{"inventoryName": name, "connectionStatus": each} for name, each in statuses.items()]
        )

    async def get_node(self, name):
        return web.json_response({"ranName": name, "gnb": {"ranFunctions": self.nodes[name]}})

    async def list_policies(self, _):
        return web.json_response(list(self.policies))

    async def get_policy(self, policy_id):
        if policy_id not in self.policies:
            return web.Response(status=404)
        return web.json_response(self.policies[policy_id])

    async def subscribe(self, body):
        """As in submgr, an identical request maps to the same id, and the notification is first."""
        client = body["ClientEndpoint"]
        rest_id = next((key for key, other in self.subscriptions.items() if other == body), None)
        if rest_id is None:
            number = next(self._numbers)
            self.subscriptions[rest_id := f"rest{number + 1}"] = body
            self.listed[rest_id] = {
                "SubscriptionId": FIRST_INSTANCE_ID + number,
                "Meid": body["Meid"],
                "ClientEndpoint": [f"{client['Host']}:{client['RMRPort']}"],
            }
        success = {"E2EventInstanceId": self.listed[rest_id]["SubscriptionId"]}
        if outcome := self.outcomes.pop(0) if self.outcomes else success:
            await send_notification(client["HTTPPort"], rest_id, outcome)
        if self.lost_response_count:
            self.lost_response_count -= 1
            await asyncio.Event().wait()
        body = {"SubscriptionId": rest_id, "SubscriptionInstances": None}
        return web.json_response(body, status=201)

    async def list_subscriptions(self, _):
        return web.json_response(list(self.listed.values()))

    async def unsubscribe(self, rest_id):
        self.subscriptions.pop(rest_id, None)
        if self.removes_routes:
            self.listed.pop(rest_id, None)
        return web.Response(status=204)
