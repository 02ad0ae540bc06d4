"""Single-threaded worker processes that exit with their parent."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from threadpoolctl import threadpool_limits

from e2sim.analysis.evaluate.interrupts import defer_signals

_THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"


def count_usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class WorkerPool:
    """A process is started only when a job is submitted and no process is idle."""

    def __init__(self, pool: ProcessPoolExecutor) -> None:
        self._pool = pool
        self._printed_messages: set[str] = set()

    def run_jobs[Key, Result](
        self, jobs: Mapping[Key, Callable[[], Result]]
    ) -> Iterator[tuple[Key, Result]]:
        """Start the jobs in order, and yield their results in order of completion."""
        keys = {self._submit_job(job): key for key, job in jobs.items()}
        for future in as_completed(keys):
            result, log_messages = future.result()
            self._print_new_messages(log_messages)
            yield keys[future], result

    def _print_new_messages(self, log_messages: Mapping[str, str]) -> None:
        """Each worker logs the same fault of a user's forecaster, but it is printed once."""
        for message, text in log_messages.items():
            if message not in self._printed_messages:
                self._printed_messages.add(message)
                print(text, file=sys.stderr)

    def _submit_job[Result](
        self, job: Callable[[], Result]
    ) -> Future[tuple[Result, dict[str, str]]]:
        # A worker inherits the mask, so Ctrl-C cannot make it print a traceback as it starts.
        with defer_signals():
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                return self._pool.submit(_run_and_capture_log, job)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextmanager
def start_workers(worker_count: int) -> Iterator[WorkerPool]:
    """The workers are killed when the block exits, even if they are busy."""
    existing_children = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(
        worker_count, multiprocessing.get_context("spawn"), _initialize_worker
    )
    try:
        yield WorkerPool(pool)
    except BrokenProcessPool:
        raise OSError("a worker process died; if memory ran out, use fewer --workers") from None
    finally:
        with defer_signals():
            for worker in set(multiprocessing.active_children()) - existing_children:
                worker.kill()
            pool.shutdown(cancel_futures=True)


def _run_and_capture_log[Result](job: Callable[[], Result]) -> tuple[Result, dict[str, str]]:
    """Return the result, and the text with traceback of each log message, by message."""
    handler = BufferingHandler(capacity=sys.maxsize)
    logging.getLogger().addHandler(handler)
    try:
        result = job()
    finally:
        logging.getLogger().removeHandler(handler)
    return result, {record.getMessage(): handler.format(record) for record in handler.buffer}


def _initialize_worker() -> None:
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))  # for libraries that load later
    threadpool_limits(1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
