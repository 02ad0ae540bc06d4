"""Logging in the RIC's format: one MDC JSON object per line, on standard output."""

import contextlib
import logging
import os
import queue
import time
from collections.abc import Iterator
from logging.handlers import QueueHandler, QueueListener

lazy from ricxappframe.logger.mdclogger import Level, MDCLogger

MAX_QUEUED_LINES = 1024
MAX_LINES_PER_S = 50
MAX_LINE_CHARACTERS = 4000
FLUSH_TIMEOUT_S = 1.0

logger = logging.getLogger("xapp")


class _MdcFormatter(logging.Formatter):
    def __init__(self, instance: str) -> None:
        super().__init__()
        self._lines: list[str] = []
        self._mdc_logger = MDCLogger(instance, Level.DEBUG)
        self._mdc_logger.get_env_params_values()
        self._mdc_logger._output_log = self._lines.append  # the default prints the line

    def format(self, record: logging.LogRecord) -> str:
        level = Level(min(record.levelno, logging.ERROR))
        self._mdc_logger.log(level, super().format(record)[-MAX_LINE_CHARACTERS:])
        return self._lines.pop()


class _RateLimitFilter(logging.Filter):
    """A token bucket of `MAX_QUEUED_LINES` tokens, refilled at `MAX_LINES_PER_S`."""

    def __init__(self) -> None:
        super().__init__()
        self._token_count = float(MAX_QUEUED_LINES)
        self._refilled_s = time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        now_s = time.monotonic()
        available = self._token_count + (now_s - self._refilled_s) * MAX_LINES_PER_S
        self._token_count, self._refilled_s = min(available, MAX_QUEUED_LINES), now_s
        if self._token_count < 1:
            return False
        self._token_count -= 1
        return True


class _DroppingQueueHandler(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(queue.Full):
            super().enqueue(record)


class _StdoutListener(QueueListener):
    """Holds no lock while it writes, so a full pipe cannot block the interpreter's exit."""

    def handle(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):
            os.write(1, f"{record.getMessage()}\n".encode())

    def stop(self) -> None:
        with contextlib.suppress(queue.Full):
            self.enqueue_sentinel()
        if self._thread:
            self._thread.join(FLUSH_TIMEOUT_S)


@contextlib.contextmanager
def enable_mdc_logging(instance: str, level: str) -> Iterator[None]:
    """Write log records from a thread, so that a blocked reader cannot block the event loop."""
    records: queue.Queue[logging.LogRecord] = queue.Queue(MAX_QUEUED_LINES)
    handler = _DroppingQueueHandler(records)
    handler.setFormatter(_MdcFormatter(instance))
    handler.addFilter(_RateLimitFilter())
    logger.setLevel(level.upper())
    logging.getLogger().addHandler(handler)
    try:
        with _StdoutListener(records):
            yield
    finally:
        logging.getLogger().removeHandler(handler)


class StatusLogger:
    """Logs a persistent condition, such as an unreachable service, only when it changes."""

    def __init__(self) -> None:
        self.message = ""
        """The current condition, or empty."""

    def log_change(self, message: str, level: int = logging.WARNING) -> None:
        if message != self.message:
            logger.log(level, message)
        self.message = message

    def clear(self, recovery_message: str = "") -> None:
        """End the condition. `recovery_message` is logged if there was one."""
        if self.message and recovery_message:
            logger.info(recovery_message)
        self.message = ""
