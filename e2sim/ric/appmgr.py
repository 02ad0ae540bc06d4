"""appmgr: registers xApps with their descriptors, and restores them after its own restart."""

import asyncio
import logging
from collections import Counter
from typing import Annotated, Any

from aiohttp import web
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, Json, TypeAdapter
from pydantic.alias_generators import to_camel

from e2sim.ric.component import RicComponent
from e2sim.ric.options import RicOptions
from e2sim.ric.rtmgr import RoutedXapp, RouteManager
from xapp.net.http_server import read_json
from xapp.net.rest_client import RestClient, ServiceError
from xapp.ric.addresses import XAPP_ROUTE_PORT
from xapp.ric.rmr import Address

MAX_XAPPS = 32
MAX_STORED_ENTRIES = 4 * MAX_XAPPS
MAX_POLICY_TYPES_PER_XAPP = 64
RESTORE_DELAY_S = 5.0
FETCH_ATTEMPTS = 5
FETCH_RETRY_S = 4.0

_Name = Annotated[str, Field(min_length=1, max_length=253, pattern=r"^[^\x00-\x1f\x7f]*$")]
_PolicyTypeId = Annotated[int, Field(ge=0, lt=1 << 31)]
_HostAndPort = Annotated[str, AfterValidator(lambda text: str(Address.parse(text)))]
_log = logging.getLogger(__name__)


class _CamelCaseModel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class _DescriptorPort(_CamelCaseModel):
    name: str = ""
    port: int = Field(default=0, ge=0, le=65535)
    tx_messages: list[str] = []
    rx_messages: list[str] = []
    policies: list[_PolicyTypeId] = Field(default=[], max_length=MAX_POLICY_TYPES_PER_XAPP)


class _MessagingSection(_CamelCaseModel):
    ports: list[_DescriptorPort] = Field(default=[], max_length=16)


class _XappConfig(_CamelCaseModel):
    messaging: _MessagingSection = _MessagingSection()
    rmr: _DescriptorPort | None = None

    def merge_ports(self) -> _DescriptorPort:
        """The messages and policies of the `rmr` section if there is one, else of all ports."""
        ports = [self.rmr] if self.rmr else self.messaging.ports
        return _DescriptorPort.model_construct(
            tx_messages=[name for port in ports for name in port.tx_messages],
            rx_messages=[name for port in ports for name in port.rx_messages],
            policies=[policy for port in ports for policy in port.policies],
        )

    def get_route_port(self) -> int:
        ports = (port.port for port in self.messaging.ports if port.name == "rmrroute")
        return next(ports, 0) or XAPP_ROUTE_PORT


class _DeregisterRequest(_CamelCaseModel):
    app_name: _Name
    app_instance_name: _Name


class _RegisterRequest(_DeregisterRequest):
    http_endpoint: _HostAndPort
    rmr_endpoint: _HostAndPort
    app_version: str = ""
    config_path: str = Field(default="", pattern=r"^(/[A-Za-z0-9_./-]{0,255})?$")
    config: Json[_XappConfig]


class _ConfigEntry(BaseModel):
    config: Json[_XappConfig]


_CONFIG_RESPONSE = TypeAdapter(Annotated[list[_ConfigEntry], Field(min_length=1)])


class AppManager(RicComponent):
    def __init__(self, options: RicOptions, rtmgr: RouteManager) -> None:
        super().__init__(options)
        self._rtmgr = rtmgr
        self._instances: dict[tuple[str, str], _RegisterRequest] = {}
        self._stored: dict[str, _RegisterRequest] = {}
        """By HTTP endpoint. A restart keeps these, but not their inline `config`."""

    def build_routes(self) -> list[web.RouteDef]:
        return [
            web.post("/ric/v1/register", self._register_instance),
            web.post("/ric/v1/deregister", self._deregister_instance),
            web.get("/ric/v1/xapps", self._get_xapps),
        ]

    def list_xapps(self) -> list[RoutedXapp]:
        xapps = []
        for instance in self._instances.values():
            port = instance.config.merge_ports()
            xapps.append(
                RoutedXapp(
                    Address.parse(instance.rmr_endpoint),
                    instance.config.get_route_port(),
                    bool(port.tx_messages or port.rx_messages),
                    tuple(dict.fromkeys(port.policies))[:MAX_POLICY_TYPES_PER_XAPP],
                )
            )
        return xapps

    def restart(self) -> None:
        super().restart()
        self._instances.clear()
        self._start_task(self._restore_instances())

    def clear_database(self) -> None:
        self._stored.clear()

    async def _register_instance(self, request: web.Request) -> web.Response:
        body = await read_json(request, _RegisterRequest, web.HTTPUnprocessableEntity)
        for endpoint in (body.rmr_endpoint, body.http_endpoint):
            if not self._options.may_connect_to(Address.parse(endpoint).host):
                raise web.HTTPBadRequest(text="a RIC on loopback reaches only xApps on loopback\n")
        key = (body.app_name, body.app_instance_name)
        if key not in self._instances and len(self._instances) >= MAX_XAPPS:
            raise web.HTTPBadRequest(text=f"the limit of {MAX_XAPPS} xApps is reached\n")
        self._instances[key] = body
        self._toggle_stored_entry(body)
        self._rtmgr.on_xapps_changed()
        _log.info("xApp %s is registered at %s", body.app_instance_name, body.rmr_endpoint)
        return web.Response(status=201)

    async def _deregister_instance(self, request: web.Request) -> web.Response:
        body = await read_json(request, _DeregisterRequest, web.HTTPUnprocessableEntity)
        instance = self._instances.pop((body.app_name, body.app_instance_name), None)
        if instance is None:
            raise web.HTTPBadRequest(text="no such xApp instance\n")
        self._toggle_stored_entry(instance)
        self._rtmgr.on_xapps_changed()
        _log.info("xApp %s is deregistered", body.app_instance_name)
        return web.Response(status=204)

    def _toggle_stored_entry(self, instance: _RegisterRequest) -> None:
        """For either request, appmgr removes the entry if it exists and adds it otherwise."""
        was_stored = self._stored.pop(instance.http_endpoint, None)
        if not was_stored and len(self._stored) < MAX_STORED_ENTRIES:
            self._stored[instance.http_endpoint] = instance

    async def _restore_instances(self) -> None:
        """Restore the stored xApps one at a time. rtmgr is not notified."""
        await asyncio.sleep(self._scale_timer(RESTORE_DELAY_S))
        for stored in list(self._stored.values()):
            if config := await self._fetch_config(stored):
                key = (stored.app_name, stored.app_instance_name)
                self._instances[key] = stored.model_copy(update={"config": config})
                _log.info("xApp %s is restored", stored.app_instance_name)
            else:
                self._stored.pop(stored.http_endpoint, None)
                _log.warning("xApp %s served no config, and is deleted", stored.app_instance_name)

    async def _fetch_config(self, instance: _RegisterRequest) -> _XappConfig | None:
        client = RestClient("xApp", f"http://{instance.http_endpoint}", Counter())
        try:
            for _ in range(FETCH_ATTEMPTS):
                try:
                    entries = await client.fetch_model(
                        "GET", instance.config_path, _CONFIG_RESPONSE
                    )
                except ServiceError:
                    await asyncio.sleep(self._scale_timer(FETCH_RETRY_S))
                else:
                    return entries[0].config
        finally:
            await client.close()
        return None

    async def _get_xapps(self, request: web.Request) -> web.Response:
        apps: dict[str, dict[str, Any]] = {}
        for (app_name, name), instance in self._instances.items():
            host, port = Address.parse(instance.rmr_endpoint)
            app = {"name": app_name, "status": "deployed", "version": instance.app_version}
            ports = instance.config.merge_ports()
            apps.setdefault(app_name, {**app, "instances": []})["instances"].append(
                {"name": name, "status": "deployed", "ip": host, "port": port}
                | ports.model_dump(by_alias=True, exclude={"name", "port"})
            )
        return web.json_response(list(apps.values()))
