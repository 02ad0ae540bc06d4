"""REST requests to the RIC's services, with a timeout and a response size limit."""

from collections import Counter
from typing import Any

import aiohttp
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from xapp.validation import describe_validation_error

REST_TIMEOUT_S = 3.0
MAX_RESPONSE_BYTES = 4 << 20
MAX_CONCURRENT_REQUESTS = 16


class ServiceError(Exception):
    """A service is unreachable, returned an error status or sent an invalid response."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class RestClient:
    """A client of one service, with its own connection pool. Requests raise `ServiceError`."""

    def __init__(self, name: str, url: str, failures: Counter[str]) -> None:
        self.name = name
        self._url = url
        self._failures = failures
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=MAX_CONCURRENT_REQUESTS),
            timeout=aiohttp.ClientTimeout(total=REST_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding"],
        )

    async def send_request(self, method: str, path: str, body: object = None) -> Any:
        """Return the response's JSON, or None if its body is empty."""
        data = await self.fetch_bytes(method, path, body)
        try:
            return from_json(data) if data.strip() else None
        except ValueError as error:  # includes nesting beyond 200 levels
            raise self._record_failure(f"sent invalid JSON: {error}") from None

    async def fetch_model[Response](
        self, method: str, path: str, adapter: TypeAdapter[Response], body: object = None
    ) -> Response:
        """Return the response's JSON, validated by `adapter`."""
        data = await self.fetch_bytes(method, path, body)
        try:
            return adapter.validate_json(data)
        except ValidationError as error:
            reason = f"sent an invalid response to {method}: {describe_validation_error(error)}"
            raise self._record_failure(reason) from None

    async def fetch_bytes(self, method: str, path: str, body: object = None) -> bytes:
        try:
            async with self._session.request(
                method, self._url + path, json=body, allow_redirects=False
            ) as response:
                status = response.status
                if not 200 <= status < 300:
                    raise self._record_failure(f"answered {status} to {method}", status)
                data = bytearray()
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > MAX_RESPONSE_BYTES:
                        raise self._record_failure(f"sent more than {MAX_RESPONSE_BYTES:,} bytes")
            return bytes(data)
        except TimeoutError:
            raise self._record_failure(f"did not answer within {REST_TIMEOUT_S:g} s") from None
        except aiohttp.ClientConnectorError:
            raise self._record_failure("cannot be reached") from None
        except aiohttp.ClientError, ValueError:
            raise self._record_failure("sent no complete response") from None

    async def close(self) -> None:
        await self._session.close()

    def _record_failure(self, reason: str, status: int | None = None) -> ServiceError:
        self._failures[self.name] += 1
        return ServiceError(f"{self.name} at {self._url} {reason}", status)
