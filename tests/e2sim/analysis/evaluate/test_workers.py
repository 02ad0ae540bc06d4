"""Stopping `evaluate` in any way leaves no process and no output directory."""

import contextlib
import os
import signal
import subprocess
import sys
from functools import partial

import psutil
import pytest
from scipy.linalg import det
from threadpoolctl import threadpool_info

from e2sim.analysis.evaluate.workers import start_workers
from tests.waiting import TIMEOUT_S, wait_until

pytestmark = pytest.mark.slow


def list_workers(command):
    assert command.poll() is None, command.stderr.read()
    children = psutil.Process(command.pid).children()
    return [child for child in children if "--multiprocessing-fork" in child.cmdline()]


def has_exited(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
def command(tmp_path):
    """An evaluation that would take hours, in a process group of its own as in a terminal."""
    arguments = ["evaluate", "jump", "--seconds=1e6", "--workers=2", "--out", tmp_path / "out"]
    with subprocess.Popen(
        [sys.executable, "-m", "e2sim", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        yield process
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("worker_count", "stop", "status", "message"),
    [
        (1, lambda command: os.killpg(command.pid, signal.SIGINT), 130, ""),
        (2, lambda command: os.killpg(command.pid, signal.SIGINT), 130, ""),
        (1, lambda command: command.terminate(), 143, ""),
        (1, lambda command: list_workers(command)[0].kill(), 1, "a worker process died"),
        (2, lambda command: command.kill(), -9, None),
    ],
    ids=["ctrl-c at the start", "ctrl-c in the runs", "sigterm", "a worker dies", "kill -9"],
)
def test_stopping_leaves_no_process_or_output_directory(
    command, tmp_path, worker_count, stop, status, message
):
    wait_until(lambda: len(list_workers(command)) >= worker_count)
    children = psutil.Process(command.pid).children()
    stop(command)
    errors = command.communicate(timeout=TIMEOUT_S)[1]
    wait_until(lambda: all(map(has_exited, children)))
    assert command.returncode == status
    assert not list(tmp_path.iterdir())
    if message is not None:
        assert message in errors
        assert "Traceback" not in errors
        assert "Warning" not in errors


def test_a_worker_has_one_blas_thread_regardless_of_the_environment(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    with start_workers(1) as pool:
        dict(pool.run_jobs({"load": partial(det, [[1.0]])}))
        libraries = dict(pool.run_jobs({"query": threadpool_info}))["query"]
    assert {library["num_threads"] for library in libraries} <= {1}
