"""One run of the demo, from the start of its processes to its results."""

import asyncio
import functools
import itertools
import json
import os
import signal
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2sim.demo.display import TerminalDisplay
from e2sim.demo.launch import RicPorts, build_child_command, build_child_environment, reserve_ports
from e2sim.demo.live.page import LivePageServer
from e2sim.demo.live.policy import PolicyClient
from e2sim.demo.live.site_status import SiteStatusClient
from e2sim.demo.process import ChildProcess, start_child_process
from e2sim.demo.results import ResultAggregator
from e2sim.node.status import BlockageCommand, NodeStatus
from e2sim.scene.scenario import Scenario
from e2sim.scene.sources import describe_input_file
from xapp.errors import InputError
from xapp.prediction.names import MethodChoice
from xapp.ric.addresses import LOOPBACK

START_TIMEOUT_S = 60.0
COMPILE_TIMEOUT_S = 900.0
STATUS_TIMEOUT_S = 60.0
_NICENESS = 5
_CHECK_PERIOD_S = 0.1
_MAX_XAPP_ERRORS = 32


@dataclass(frozen=True, slots=True)
class DemoOptions:
    scenario: Scenario
    scene_arguments: Sequence[str]
    """The arguments with which `e2sim node` loads `scenario` and runs it to its end."""
    node_count: int
    method: MethodChoice
    record_path: Path | None
    port: int
    start_time_s: float
    """The start of the command, by `time.monotonic`."""


async def run_demo(options: DemoOptions) -> dict[str, Any]:
    """Run to the end and return the results. Ctrl-C or SIGTERM raises `CancelledError`."""
    task = asyncio.current_task()
    assert task is not None
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    scenario = options.scenario
    with ExitStack() as stack:
        display = stack.enter_context(TerminalDisplay(scenario.seconds))
        ports, (xapp_http_port,) = RicPorts.reserve(stack), reserve_ports(stack, 1)
        return await _DemoSession(options, ports, xapp_http_port, display).run()


class _DemoSession:
    def __init__(
        self, options: DemoOptions, ports: RicPorts, xapp_http_port: int, display: TerminalDisplay
    ) -> None:
        self._options = options
        self._ports = ports
        self._xapp_http_port = xapp_http_port
        self._display = display
        self._aggregator = ResultAggregator()
        self._policy = PolicyClient(ports.url, options.method)
        self._sites = SiteStatusClient(f"http://{LOOPBACK}:{xapp_http_port}")
        self._page = LivePageServer(
            options.scenario, self._aggregator, self._policy, self._sites, self._send_blockage
        )
        self._node_processes: list[ChildProcess] = []
        self._process_index_by_node: dict[str, int] = {}
        self._printed_messages: set[str] = set()
        self._deadline_s = time.monotonic() + START_TIMEOUT_S
        self._first_control_s: float | None = None

    async def run(self) -> dict[str, Any]:
        options, scenario = self._options, self._options.scenario
        try:
            async with AsyncExitStack() as stack:
                stack.push_async_callback(self._policy.close)
                stack.push_async_callback(self._sites.close)
                url = await stack.enter_async_context(self._page.serve(options.port))
                async with AsyncExitStack() as processes:
                    ric, xapp = await self._start_processes(processes)
                    os.nice(_NICENESS)  # the display must not take CPU time from the loop
                    self._print_once(f"Starting scenario {scenario.name}, method {options.method}.")
                    if description := describe_input_file(scenario):
                        self._print_once(description)
                    self._print_once(f"Live page: {url}")
                    await self._supervise_processes(ric, xapp)
                xapp.raise_if_failed()  # closing the recording can fail
        finally:
            if self._aggregator.compute_results()["seconds"]:
                self._display.show_results(self._aggregator)
        return {
            "scenario": scenario.name,
            "seed": scenario.seed,
            "method": options.method,
            "nodes": options.node_count,
            "first_control_s": self._first_control_s,
            **self._aggregator.compute_results(),
        }

    async def _start_processes(self, stack: AsyncExitStack) -> tuple[ChildProcess, ChildProcess]:
        """Return the RIC and the xApp. The xApp starts last and stops first, to unsubscribe."""
        options, ports, enter = self._options, self._ports, stack.enter_async_context
        environment, on_stderr = build_child_environment(), self._handle_stderr_line
        command = ports.build_ric_command()
        ric = await enter(start_child_process("RIC", command, environment, on_stderr))
        for index, node_ids in enumerate(_partition_node_ids(options.node_count)):
            arguments = [f"--id={node_ids[0]}", f"--nodes={len(node_ids)}", "--await-xapp"]
            command = ports.build_node_command(*arguments, *options.scene_arguments)
            on_stdout = functools.partial(self._handle_status_line, index)
            self._node_processes.append(
                await enter(start_child_process("node", command, environment, on_stderr, on_stdout))
            )
        record = [f"--record={options.record_path}"] if options.record_path else []
        command = build_child_command("xapp", "run", f"--method={options.method}", *record)
        environment = ports.build_xapp_environment()
        environment["BEAM_XAPP_HTTP_PORT"] = str(self._xapp_http_port)
        if options.scenario.e2sm == "rc":
            beam_grid = options.scenario.beam_grid.model_dump_json()
            environment["BEAM_XAPP_BEAM_GRIDS"] = f"[{beam_grid}]"
        xapp = start_child_process("xApp", command, environment, on_stderr, self._handle_log_line)
        return ric, await enter(xapp)

    async def _supervise_processes(self, *services: ChildProcess) -> None:
        exits = [process.exit_status for process in self._node_processes]
        while pending := [exit_status for exit_status in exits if not exit_status.done()]:
            await asyncio.wait(pending, timeout=_CHECK_PERIOD_S)
            for process in (*services, *self._node_processes):
                process.raise_if_failed()
            for process in services:
                if process.exit_status.done():
                    if not self._have_all_nodes_started():
                        raise InputError(f"the {process.name} exited before the loop closed")
                    self._page.exited_processes.add(process.name)
                    self._print_once(f"The {process.name} has exited, so the O-RU steers alone.")
            if time.monotonic() > self._deadline_s:
                raise InputError(f"timed out waiting for {self._describe_pending_step()}")
            if self._have_all_nodes_started():
                self._display.show_progress(self._aggregator)
        finished_count = sum(node["finished"] for node in self._aggregator.nodes.values())
        if finished_count < self._options.node_count:
            raise InputError("a node was stopped before the end of its scene")

    def _have_all_nodes_started(self) -> bool:
        nodes = self._aggregator.nodes.values()
        return sum(node["time_s"] > 0 for node in nodes) == self._options.node_count

    def _describe_pending_step(self) -> str:
        nodes = self._aggregator.nodes.values()
        if len(nodes) < self._options.node_count or self._have_all_nodes_started():
            return "a node's status; try fewer --ues or --nodes"
        if not all(node["connected"] for node in nodes):
            return "the RIC; `e2sim ric` alone shows its log"
        return "the xApp's subscription; `beam-xapp run` alone shows its log"

    def _handle_status_line(self, process_index: int, line: str) -> None:
        status: NodeStatus = json.loads(line)
        self._process_index_by_node[status["name"]] = process_index
        self._page.add_status(status)
        self._aggregator.add_status(status)
        if self._have_all_nodes_started():
            self._deadline_s = time.monotonic() + STATUS_TIMEOUT_S
        if status["controls_applied"] and self._first_control_s is None:
            self._first_control_s = round(time.monotonic() - self._options.start_time_s, 2)
        if status["behind_s"]:
            self._print_once("A node is behind real time, so its scene runs in slow motion.")

    def _handle_stderr_line(self, line: str) -> None:
        if line.startswith("compiling"):
            self._deadline_s = time.monotonic() + COMPILE_TIMEOUT_S
            self._print_once("Compiling kernels. Only a first run does, for up to a minute.")

    def _handle_log_line(self, line: str) -> None:
        """Print the xApp's errors, such as the traceback of a user's forecaster."""
        try:
            record = json.loads(line)
            is_error, message = record["crit"] == "ERROR", str(record["msg"])
        except ValueError, LookupError, TypeError:
            return  # a user's forecaster can print anything
        if is_error and len(self._printed_messages) < _MAX_XAPP_ERRORS:
            self._print_once(f"xApp: {message}")

    def _print_once(self, message: str) -> None:
        if message not in self._printed_messages:
            self._printed_messages.add(message)
            for line in message.splitlines():
                self._display.print_message(line)

    def _send_blockage(self, command: BlockageCommand) -> bool:
        process = self._node_processes[self._process_index_by_node[command.node]]
        return process.send_command(command.model_dump())


def _partition_node_ids(node_count: int) -> list[range]:
    """The node ids of each node process. One core is left for the xApp and the RIC."""
    process_count = max(1, min(node_count, (os.cpu_count() or 1) - 1))
    bounds = [1 + node_count * index // process_count for index in range(process_count + 1)]
    return [range(start, stop) for start, stop in itertools.pairwise(bounds)]
