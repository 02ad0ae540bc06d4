"""The RIC's Shared Data Layer (SDL): dbaas's Redis, with keys of the form `{namespace},key`."""

import zlib
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

lazy from redis import exceptions
lazy from redis.asyncio import Redis, Sentinel
lazy from redis.asyncio.retry import Retry
lazy from redis.backoff import NoBackoff

from xapp.errors import InputError, MalformedError
from xapp.net.address import Address
from xapp.net.rest_client import ServiceError
from xapp.ric.log import StatusLogger

REDIS_TIMEOUT_S = 1.0


class RedisLocation(NamedTuple):
    address: Address
    master_name: str | None = None
    """If set, `address` is a Sentinel that monitors this master."""


def find_redis(environ: Mapping[str, str], namespace: str) -> RedisLocation | None:
    """Select the Redis of `namespace` from dbaas's variables, by the rules of sdlgo.

    Each variable may be a list with one item per database. A short list repeats its last item.
    """
    hosts = environ.get("DBAAS_CLUSTER_ADDR_LIST") or environ.get("DBAAS_SERVICE_HOST")
    if not hosts:
        return None
    index = zlib.crc32(namespace.encode()) % (hosts.count(",") + 1)

    def select_item(items: str) -> str:
        return items.split(",")[: index + 1][-1].strip()

    port_variable, master_name = "DBAAS_SERVICE_PORT", None
    if environ.get("DBAAS_SERVICE_SENTINEL_PORT"):
        port_variable = "DBAAS_SERVICE_SENTINEL_PORT"
        if not (master_name := select_item(environ.get("DBAAS_MASTER_NAME", ""))):
            raise InputError("DBAAS_SERVICE_SENTINEL_PORT requires DBAAS_MASTER_NAME")
    host, port = select_item(hosts), select_item(environ.get(port_variable, "6379"))
    try:
        address = Address.parse(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    except MalformedError as error:
        raise InputError(f"DBAAS_SERVICE_HOST and {port_variable}: {error}") from None
    return RedisLocation(address, master_name)


class StoredValue(NamedTuple):
    key: str
    """Where this release reads and writes the value."""
    data: bytes | None


class SdlClient:
    """The keys and groups of one namespace. Every method raises `ServiceError` on failure."""

    def __init__(self, location: RedisLocation, namespace: str, failures: Counter[str]) -> None:
        self.outage = StatusLogger()
        self._address = location.address
        self._prefix = f"{{{namespace}}},"
        self._failures = failures
        options: dict[str, Any] = {
            "socket_timeout": REDIS_TIMEOUT_S,
            "socket_connect_timeout": REDIS_TIMEOUT_S,
            "retry": Retry(NoBackoff(), 0),  # every caller runs periodically
            "protocol": 2,  # dbaas may be Redis 5, which has no RESP3
        }
        self._sentinel = None
        if location.master_name:
            self._sentinel = Sentinel([location.address], sentinel_kwargs=options, **options)
            self._redis = self._sentinel.master_for(location.master_name)
        else:
            self._redis = Redis(host=location.address.host, port=location.address.port, **options)

    @property
    def is_available(self) -> bool:
        """Whether the last request succeeded."""
        return not self.outage.message

    async def get_value(self, key: str) -> bytes | None:
        return (await self._get_values([key]))[0]

    async def get_versioned_values(
        self, keys: Sequence[str], version: int, is_newer: Callable[[bytes], bool]
    ) -> list[StoredValue]:
        """Read values that this release also writes, in format `version`.

        A key that holds a later release's value is replaced by `KEY@vVERSION`, so that the later
        value survives a rollback.
        """
        fallback_keys = [f"{key}@v{version}" for key in keys]
        values = await self._get_values([*keys, *fallback_keys])
        return [
            StoredValue(fallback_keys[index], values[len(keys) + index])
            if (data := values[index]) and is_newer(data)
            else StoredValue(key, data)
            for index, key in enumerate(keys)
        ]

    async def set_value(self, key: str, data: bytes) -> None:
        await self._execute_command("SET", self._prefix + key, data)

    async def delete_value(self, key: str) -> None:
        await self._execute_command("DEL", self._prefix + key)

    async def list_members(self, group: str) -> list[str]:
        members = await self._execute_command("SMEMBERS", self._prefix + group)
        return sorted(member.decode(errors="replace") for member in members)

    async def add_member(self, group: str, member: str) -> None:
        await self._execute_command("SADD", self._prefix + group, member)

    async def remove_member(self, group: str, member: str) -> None:
        await self._execute_command("SREM", self._prefix + group, member)

    async def close(self) -> None:
        await self._redis.aclose()
        if self._sentinel:
            await self._sentinel.aclose()

    async def _get_values(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(await self._execute_command("MGET", *(self._prefix + key for key in keys)))

    async def _execute_command(self, *arguments: str | bytes) -> Any:
        try:
            response = await self._redis.execute_command(*arguments)
        except (exceptions.RedisError, OSError) as error:
            self._failures["sdl"] += 1
            message = f"Redis request to {self._address} failed: {str(error)[-200:].rstrip('.')}"
            if self.is_available:
                self.outage.log_change(f"{message}; checkpoints and heartbeats are suspended")
            raise ServiceError(message) from None
        self.outage.clear(f"Redis at {self._address} is available")
        return response
