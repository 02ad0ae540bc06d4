// The header and the tiles. They show the present state of the selected node.

import { setText } from "./dom.js";
import { XAPP_SOURCES, computeMeanLossDb, getNode, state, sumCounts, sumValues } from "./state.js";

const ARMS = ["xapp", "ru_tracker", "ru_only", "hold"];
const MIN_AVERAGING_S = 3;
const MIN_AVERAGED_SOUNDINGS = 16;
const STATUS_TIMEOUT_MS = 5000;

/** The newest samples that lie wholly within the current policy and set of processes. */
function selectRecentSamples(run, samples) {
  const durationS = Math.max(MIN_AVERAGING_S, (MIN_AVERAGED_SOUNDINGS * run.sounding_ms) / 1000);
  const startS = samples.at(-1)?.time_s - durationS;
  const isCurrent = (sample) => sample?.epoch === run.epoch;
  return samples.filter((sample, index) => sample.time_s > startS && isCurrent(sample) && isCurrent(samples[index - 1]));
}

/** Whether UEs are present, and no control steered a beam in the last second. */
function isRuSteeringAlone(samples) {
  const newest = samples.filter((sample) => sample.time_s > samples.at(-1).time_s - 1);
  return newest.some((sample) => sample.slot_count) && !newest.some((sample) => sumCounts(sample.sources, XAPP_SOURCES));
}

/** The text and the CSS class of the status. */
function describeStatus(run, node) {
  const { seconds, behind_real_time_s: lagS } = run.results;
  const progress = `${seconds.toFixed(0)} of ${Number(run.seconds.toFixed(1))} s`;
  if (run.phase === "finished") return ["Finished", ""];
  if (run.phase === "interrupted") return [`Interrupted at ${progress}`, "warning"];
  if (run.phase === "failed") return [`Failed: ${run.error}`, "error"];
  if (!state.isConnected) return ["No connection to the demo; retrying", "error"];
  if (!node.samples.length) return ["Waiting for the loop to close", ""];
  if (run.exited_processes.length) return [`The ${run.exited_processes.join(" and the ")} exited; ${progress}`, "error"];
  if (performance.now() - node.receivedAtMs > STATUS_TIMEOUT_MS) return [`No status from the node; ${progress}`, "warning"];
  if (isRuSteeringAlone(node.samples)) {
    return [`${run.policy.observe_only ? "Observing only" : "No valid control from the xApp"}; ${progress}`, "warning"];
  }
  return lagS ? [`Running, ${progress}, ${lagS.toFixed(1)} s behind real time`, "warning"] : [`Running, ${progress}`, "ok"];
}

function describeArray({ rows, columns, polarisations }) {
  return rows * polarisations > 1 ? `${rows} × ${columns} × ${polarisations} panel` : `${columns} antennas`;
}

function formatNumber(value, decimals) {
  return Number.isFinite(value) ? value.toFixed(decimals) : "–";
}

/** The xApp's sounding rate, relative to the fixed period of the other arms. */
function describeSoundingsSaved(periodMs, fixedPeriodMs) {
  const percent = Math.round(100 * (1 - fixedPeriodMs / periodMs));
  return Number.isFinite(periodMs) ? `${Math.abs(percent)}% ${percent < 0 ? "more" : "fewer"}` : "";
}

function renderTiles(run, samples) {
  const isStale = run.phase === "running" && !state.isConnected;
  const recent = isStale ? [] : selectRecentSamples(run, samples);
  const isRuAlone = run.exited_processes.length > 0 || isRuSteeringAlone(samples);
  const interval = recent.length ? `, from ${recent[0].time_s.toFixed(0)} s to ${recent.at(-1).time_s.toFixed(0)} s` : "";
  setText("tiles-caption", `Mean RSRP loss of each arm, mean sounding period and median latency in this cell${interval}`);
  setText("steering-source", isRuAlone ? "O-RU fallback, no xApp" : `xApp: ${run.policy.method}`);
  for (const arm of ARMS) setText(`loss-${arm}`, formatNumber(computeMeanLossDb(recent, arm), 2));
  const slotCount = sumValues(recent.map((sample) => sample.slot_count)); // a slot lasts 1 ms
  const periodMs = slotCount / sumValues(recent.map((sample) => sumCounts(sample.scans)));
  setText("sounding-period", formatNumber(periodMs, 0));
  setText("soundings-saved", run.is_scheduled ? describeSoundingsSaved(periodMs, run.sounding_ms) : "");
  const latenciesMs = isRuAlone ? [] : recent.flatMap((sample) => sample.loop_ms).sort((a, b) => a - b);
  setText("loop-p50", formatNumber(latenciesMs[latenciesMs.length >> 1], 1));
  setText("loop-max", formatNumber(latenciesMs.at(-1), 1));
}

export function renderSummary() {
  const { run } = state;
  if (!run) return setText("status", "No connection to the demo; retrying", "error");
  const node = getNode();
  setText("about", `Scenario ${run.scenario} · ${describeArray(run.array)} · ${run.sounding_ms} ms soundings${run.is_scheduled ? " in the O-RU's arms, scheduled in the xApp's" : ""}`);
  setText("status", ...describeStatus(run, node));
  renderTiles(run, node.samples);
}
