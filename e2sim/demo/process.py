"""A child process of the demo, with line callbacks for its output."""

import asyncio
import contextlib
import json
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

from xapp.errors import InputError

STOP_TIMEOUT_S = 6.0
MAX_LINE_BYTES = 1 << 22

type LineCallback = Callable[[str], None]


class ChildProcess:
    def __init__(
        self,
        name: str,
        process: asyncio.subprocess.Process,
        on_stdout_line: LineCallback,
        on_stderr_line: LineCallback,
    ) -> None:
        self.name = name
        self._process = process
        self._last_stderr_line = ""
        self.exit_status = asyncio.create_task(self._read_output(on_stdout_line, on_stderr_line))
        """Completes after all output has been read."""

    def send_command(self, command: Mapping[str, object]) -> bool:
        """Write a JSON line to stdin. Return False if the process has exited or does not read."""
        stdin = self._process.stdin
        if stdin is None or stdin.is_closing() or stdin.transport.get_write_buffer_size():
            return False
        stdin.write(json.dumps(command).encode() + b"\n")
        return True

    def raise_if_failed(self) -> None:
        """Termination by a signal is no failure, because a user may kill the xApp or the RIC."""
        if self.exit_status.done() and 0 < (status := self.exit_status.result()) < 128:
            cause = self._last_stderr_line or f"exit status {status}"
            raise InputError(f"the {self.name} failed: {cause}")

    async def stop(self) -> None:
        """Send SIGTERM, and SIGKILL after `STOP_TIMEOUT_S` or on cancellation."""
        try:
            with contextlib.suppress(ProcessLookupError):
                self._process.terminate()
            await asyncio.wait([self.exit_status], timeout=STOP_TIMEOUT_S)
        finally:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()

    async def _read_output(self, on_stdout_line: LineCallback, on_stderr_line: LineCallback) -> int:
        def record_stderr_line(line: str) -> None:
            self._last_stderr_line = line
            on_stderr_line(line)

        await asyncio.gather(
            _read_lines(self._process.stdout, on_stdout_line),
            _read_lines(self._process.stderr, record_stderr_line),
        )
        return await self._process.wait()


async def _read_lines(stream: asyncio.StreamReader | None, on_line: LineCallback) -> None:
    while stream and (line := await stream.readline()).endswith(b"\n"):
        on_line(line.decode(errors="replace").strip())


@contextlib.asynccontextmanager
async def start_child_process(
    name: str,
    command: Sequence[str],
    environment: Mapping[str, str],
    on_stderr_line: LineCallback,
    on_stdout_line: LineCallback = lambda line: None,
) -> AsyncIterator[ChildProcess]:
    """Run `command` until the block exits."""
    process = await asyncio.create_subprocess_exec(
        *command,
        env=environment,
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        limit=MAX_LINE_BYTES,
        start_new_session=True,  # Ctrl-C reaches only the demo, which stops its children in order
    )
    child = ChildProcess(name, process, on_stdout_line, on_stderr_line)
    try:
        yield child
    finally:
        await child.stop()
