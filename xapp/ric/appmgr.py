"""appmgr's REST API. Registration makes rtmgr route messages to and from an xApp."""

import json
import re
from typing import NamedTuple

from pydantic import BaseModel, TypeAdapter

from xapp.net.address import Address
from xapp.net.rest_client import RestClient
from xapp.ric.descriptor import Descriptor, build_messaging
from xapp.ric.identity import InstanceIdentity

CONFIG_PATH = "/ric/v1/config"

_RMR_SERVICE = re.compile(r"service-ricxapp-([a-z0-9-]+)-rmr\.")


class _Instance(BaseModel):
    name: str
    ip: str = ""
    port: int = 0

    def get_name(self) -> str:
        """After a restart, appmgr lists every restored instance under the last one's name.

        The host, which it derives from the true name, stays correct.
        """
        match = _RMR_SERVICE.match(self.ip)
        return match[1] if match else self.name


class _Application(BaseModel):
    name: str
    instances: list[_Instance] | None = None


_APPLICATIONS = TypeAdapter(list[_Application])


class RegisteredInstance(NamedTuple):
    app_name: str
    instance: str
    rmr: Address


class AppmgrClient:
    """Every request raises `ServiceError` on failure."""

    def __init__(
        self, client: RestClient, descriptor: Descriptor, identity: InstanceIdentity
    ) -> None:
        self.app_name = descriptor.name
        self._client = client
        self._version = descriptor.version
        self._identity = identity
        messaging = build_messaging(identity.http.port, identity.rmr.port, identity.route_port)
        self._config = json.dumps(
            {"name": descriptor.name, "version": descriptor.version, "messaging": messaging}
        )

    def build_config_response(self) -> list[dict[str, object]]:
        """The body of `GET CONFIG_PATH`, from which a restarted appmgr restores a registration."""
        return [{"metadata": {"xappName": self.app_name}, "config": self._config}]

    async def register_instance(self) -> None:
        request = {
            "appName": self.app_name,
            "appVersion": self._version,
            "appInstanceName": self._identity.instance,
            "httpEndpoint": str(self._identity.http),
            "rmrEndpoint": str(self._identity.rmr),
            "configPath": CONFIG_PATH,
            "config": self._config,
        }
        await self._client.send_request("POST", "/ric/v1/register", request)

    async def deregister_instance(self, app_name: str, instance: str) -> None:
        request = {"appName": app_name, "appInstanceName": instance}
        await self._client.send_request("POST", "/ric/v1/deregister", request)

    async def list_instances(self) -> list[RegisteredInstance]:
        return [
            RegisteredInstance(application.name, each.get_name(), Address(each.ip, each.port))
            for application in await self._client.fetch_model("GET", "/ric/v1/xapps", _APPLICATIONS)
            for each in application.instances or ()
        ]

    async def find_instance(self, instance: str) -> RegisteredInstance | None:
        matches = (each for each in await self.list_instances() if each.instance == instance)
        return next(matches, None)
