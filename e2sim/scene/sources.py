"""Where a scenario's channel comes from: its own users, a trace, a paths file or the site."""

import numpy as np

from e2sim.scene.channel_model import ChannelModel
from e2sim.scene.paths.channel import PathsChannel
from e2sim.scene.paths.reader import read_snapshots
from e2sim.scene.paths.site import generate_site_paths
from e2sim.scene.paths.snapshots import MAX_SNAPSHOT_PATHS, group_snapshots
from e2sim.scene.scenario import Scenario
from e2sim.scene.stochastic import StochasticChannel
from e2sim.scene.trace import read_trace


def create_channel_model(scenario: Scenario, cell_index: int) -> ChannelModel:
    if scenario.paths is not None:
        return PathsChannel(read_snapshots(scenario.paths, scenario.ues), scenario)
    if scenario.site:
        rng = np.random.default_rng([scenario.seed, cell_index])
        carrier_hz, height_m = scenario.channel.carrier_ghz * 1e9, scenario.array.height_m
        table = generate_site_paths(scenario.seconds, carrier_hz, height_m, rng)
        return PathsChannel(group_snapshots(table, "site", scenario.ues), scenario)
    return StochasticChannel(scenario, cell_index)


def describe_input_file(scenario: Scenario) -> str | None:
    """What a run takes from its trace or paths file, and what it adds. None with no file."""
    channel, array = scenario.channel, scenario.array
    snr = "the link budget's SNR" if channel.snr_db is None else f"{channel.snr_db:g} dB SNR"
    added = [f"an array of {array.geometry.channel_count} elements", f"noise at {snr}"]
    if scenario.trace is not None:
        trace = read_trace(scenario.trace).values()
        visits_s = np.array([(ue[0].time_s[0], ue[-1].time_s[-1]) for ue in trace])
        name, content = scenario.trace.name, "the direct path's angle"
        added.append(f"a range of {scenario.trace_distance_m:g} m")
        if channel.reflections and channel.scatter:
            added.append(f"{channel.reflections} random reflections")
        if scenario.blockage.per_minute:
            added.append(f"{scenario.blockage.per_minute:g} random blockages a minute")
    elif scenario.paths is not None:
        snapshots = read_snapshots(scenario.paths)
        starts = snapshots.ue_starts
        visits_s = snapshots.time_s[np.stack([starts[:-1], starts[1:] - 1], axis=1)]
        name, content = scenario.paths.name, "every path"
        if snapshots.omitted_row_count:
            content = f"the {MAX_SNAPSHOT_PATHS} strongest paths"
        added += [f"{channel.bandwidth_mhz:g} MHz of bandwidth", "interpolation between snapshots"]
    else:
        return None
    if scenario.interferers:
        added.append(f"{len(scenario.interferers)} interferers")
    ue_count = np.count_nonzero(visits_s[: scenario.ues, 0] <= scenario.seconds)
    duration_s = visits_s.max()
    return (
        f"From {name}: {content} of {ue_count} of its {len(visits_s)} UEs, for "
        f"{min(scenario.seconds, duration_s):g} of its {duration_s:g} s. Added: {', '.join(added)}."
    )
