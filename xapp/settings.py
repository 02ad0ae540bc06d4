"""The settings of `beam-xapp run`, and the precedence of their sources."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field, HttpUrl, field_validator
from pydantic_settings import EnvSettingsSource, NoDecode, SettingsError
from pydantic_settings.utils import deep_update

from xapp.control.settings import ControlSettings
from xapp.errors import InputError, MalformedError
from xapp.files.text import read_json_object
from xapp.ric.addresses import (
    LOOPBACK,
    RIC_HTTP_PORT,
    XAPP_HTTP_PORT,
    XAPP_RMR_PORT,
    XAPP_ROUTE_PORT,
)
from xapp.ric.descriptor import APP_NAME, Descriptor
from xapp.ric.rmr import Address
from xapp.ric.rmr.message import MAX_MEID_BYTES
from xapp.ric.sdl import RedisLocation, find_redis
from xapp.ric.timers import Timers
from xapp.validation import ANY_CASE

ENV_PREFIX = "BEAM_XAPP_"
MAX_SHARDS = 64
SERVICES = ("appmgr", "e2mgr", "submgr", "a1")


def _normalize_base_url(url: str) -> str:
    try:
        return str(HttpUrl(url)).rstrip("/")
    except ValueError:
        raise ValueError("expected a URL such as http://host:port") from None


def _split_names(names: object) -> object:
    return names.replace(",", " ").split() if isinstance(names, str) else names


_Url = Annotated[str, AfterValidator(_normalize_base_url)]
_Port = Annotated[int, Field(ge=0, le=65535)]
_Host = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]+$", max_length=253)]
_NodeName = Annotated[str, Field(min_length=1, max_length=MAX_MEID_BYTES)]


class Settings(ControlSettings):
    """The controller's settings, and the xApp's addresses and names in the RIC."""

    instance: str = Field(default=APP_NAME, pattern=r"^[a-z0-9][a-z0-9-]*$", max_length=30)
    """This instance's name at appmgr, in its subscriptions and among the shards."""
    shards: int = Field(default=1, ge=1, le=MAX_SHARDS)
    """The number of instances. Above 1, an instance serves no node until it reaches Redis."""
    nodes: Annotated[tuple[_NodeName, ...], NoDecode, BeforeValidator(_split_names)] = ()
    """Serve only these E2 nodes. Empty means every node with a supported service model."""

    ric_url: _Url = f"http://{LOOPBACK}:{RIC_HTTP_PORT}"
    """The address of each RIC service that has none of its own below."""
    appmgr_url: _Url | None = None
    """The xApp manager."""
    e2mgr_url: _Url | None = None
    """The E2 manager."""
    submgr_url: _Url | None = None
    """The subscription manager."""
    a1_url: _Url | None = None
    """The A1 mediator."""
    registration: bool = True
    """Register with appmgr before subscribing. Turn it off in a RIC with static routes."""

    bind: _Host = LOOPBACK
    """The address to listen on, for HTTP and RMR."""
    rmr_host: _Host = LOOPBACK
    """The name by which the RIC reaches our RMR ports, and route tables name us."""
    http_host: _Host | None = None
    """The name by which the RIC reaches our HTTP port. Unset, it follows from `rmr_host`."""
    http_port: _Port = XAPP_HTTP_PORT
    """Probes, metrics, the JSON view and submgr's notifications. 0 selects a free port."""
    rmr_port: _Port = XAPP_RMR_PORT
    """RMR messages. 0 selects a free port."""
    route_port: _Port = XAPP_ROUTE_PORT
    """Route tables from rtmgr. 0 selects a free port."""
    rmr_backend: Annotated[Literal["asyncio", "native"], ANY_CASE] = "asyncio"
    """The built-in RMR implementation, or librmr_si.so through ricxappframe."""

    sdl_namespace: str = Field(default=APP_NAME, pattern=r"^[A-Za-z0-9_.-]+$", max_length=64)
    """Instances that share a Redis and a namespace are shards of one xApp."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], ANY_CASE] = "info"
    """The minimum severity of log lines."""
    timer_scale: float = Field(default=1.0, ge=0.01, le=10)
    """Multiplies the poll periods, timeouts and back-offs of the life cycle."""

    @field_validator("instance")
    @classmethod
    def _reject_http_substring(cls, instance: str) -> str:
        if "http" in instance:
            raise ValueError('must not contain "http", which submgr would replace by "rmr"')
        return instance

    def get_service_url(self, service: str) -> str:
        url: str | None = getattr(self, f"{service}_url")
        return url or self.ric_url

    @property
    def callback_host(self) -> str:
        """`http_host`, or the HTTP Service that the platform pairs with our RMR Service."""
        return self.http_host or self.rmr_host.replace("-rmr.", "-http.")


class Configuration(NamedTuple):
    """The settings, and the values that only the platform's variables provide."""

    settings: Settings
    descriptor: Descriptor
    seed_routes: Path | None = None
    route_manager: Address | None = None
    """Where to request a route table. If None, the xApp waits for a push."""
    static_routes: bool = False
    """Whether the seed is the only table."""
    redis: RedisLocation | None = None
    timers: Timers = Timers()


def load_configuration(file: Path | None = None, method: str | None = None) -> Configuration:
    """Merge the settings. Later sources override: descriptor, variables, `file`, `method`."""
    environ = {name: value.strip() for name, value in os.environ.items() if value.strip()}
    path = environ.get("XAPP_DESCRIPTOR_PATH")
    descriptor = Descriptor.read_file(Path(path)) if path else Descriptor()
    route_service = environ.get("RMR_RTG_SVC", "").removeprefix("tcp:")
    layers = [
        (f"descriptor {path}", descriptor.get_settings()),
        *_read_rmr_layers(environ, route_service),
        *_read_prefixed_layers(),
        (str(file), read_json_object(file) if file else {}),
        ("--method", {"method": method} if method else {}),
    ]
    merged: dict[str, Any] = {}
    for source, layer in layers:
        merged = deep_update(merged, layer)
        settings = Settings.validate_input(merged, source)
    configuration = Configuration(
        settings,
        descriptor,
        Path(seed) if (seed := environ.get("RMR_SEED_RT")) else None,
        _parse_address("RMR_RTG_SVC", route_service) if ":" in route_service else None,
        route_service == "-1",
        find_redis(environ, settings.sdl_namespace),
        Timers().scale(settings.timer_scale),
    )
    if configuration.static_routes and not configuration.seed_routes:
        raise InputError("RMR_RTG_SVC=-1 takes routes from a file alone, so set RMR_SEED_RT")
    if settings.shards > 1 and not configuration.redis:
        raise InputError("shards divide the nodes through Redis, so set DBAAS_SERVICE_HOST")
    return configuration


def _read_rmr_layers(environ: Mapping[str, str], route_service: str) -> Iterator[tuple[str, Any]]:
    if source := environ.get("RMR_SRC_ID"):
        host = source[1:].partition("]")[0] if source[0] == "[" else source.partition(":")[0]
        yield "RMR_SRC_ID", {"rmr_host": host}
    if interface := environ.get("RMR_BIND_IF"):
        yield "RMR_BIND_IF", {"bind": interface.strip("[]")}
    if port := environ.get("RMR_CTL_PORT"):
        yield "RMR_CTL_PORT", {"route_port": port}
    if route_service not in ("", "-1") and ":" not in route_service:
        yield "RMR_RTG_SVC", {"route_port": route_service}


def _read_prefixed_layers() -> Iterator[tuple[str, Any]]:
    source = EnvSettingsSource(
        Settings,  # type: ignore[arg-type]  # only the model's fields are read
        env_prefix=ENV_PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
    )
    try:
        values = source()
    except SettingsError as error:
        raise InputError(f"{ENV_PREFIX} variables: {error}") from None
    for name, value in values.items():
        yield ENV_PREFIX + name.upper(), {name: value}


def find_unknown_variables() -> list[str]:
    """Variables with our prefix that set nothing. Kubernetes creates such names for Services."""
    names = (name.upper() for name in os.environ)
    return sorted(
        name
        for name in names
        if name.startswith(ENV_PREFIX)
        and name.removeprefix(ENV_PREFIX).partition("__")[0].lower() not in Settings.model_fields
    )


def _parse_address(source: str, text: str) -> Address:
    try:
        return Address.parse(text)
    except MalformedError as error:
        raise InputError(f"{source}: {error}") from None
