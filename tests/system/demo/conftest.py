import os
import re
import subprocess
import sys

import psutil
import pytest

from tests.system.harness import send_http_request
from tests.waiting import wait_until

EXIT_TIMEOUT_S = 300


class DemoProcess:
    """`e2sim demo` as a user starts it, in its own process group."""

    def __init__(self, log_path, arguments, environment):
        self._log_path = log_path
        with log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                [sys.executable, "-m", "e2sim", "demo", *map(str, arguments)],
                cwd=log_path.parent,
                env={**os.environ, **environment},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log_path.read_text()

    @property
    def url(self):
        return self.wait_until(lambda: re.search(r"Live page: (\S+)\n", self.output))[1]

    def wait_until(self, condition):
        """`wait_until` that fails at once if the demo exits."""

        def check_condition():
            result = condition()
            assert result or self.popen.poll() is None, self.output
            return result

        return wait_until(check_condition, explain=lambda: self.output)

    def fetch_state(self):
        return send_http_request("GET", self.url + "state")[1]

    def wait_for_controls(self):
        self.wait_until(lambda: self.fetch_state()["run"]["results"]["controls_applied"])

    def list_children(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def find_child(self, argument):
        return next(child for child in self.list_children() if argument in child.cmdline())

    def wait_for_exit(self):
        return self.popen.wait(EXIT_TIMEOUT_S)


@pytest.fixture
def start_demo(tmp_path):
    """Start demos in `tmp_path`. Keyword arguments are environment variables."""
    demos = []

    def start(*arguments, **environment):
        demos.append(DemoProcess(tmp_path / f"demo-{len(demos)}.log", arguments, environment))
        return demos[-1]

    yield start
    for demo in demos:
        demo.popen.terminate()
        demo.wait_for_exit()
