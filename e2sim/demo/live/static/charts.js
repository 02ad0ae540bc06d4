// The time series. Each function takes one node's history, the run, and the followed UE's label.

import { getElement, setText } from "./dom.js";
import { XAPP_SOURCES, computeMeanLossDb, getUe, sumCounts } from "./state.js";
import { createAxis, getColour, renderChart } from "./style.js";

const SMOOTHING_S = 1;
const JUMP_DEG = 15;
const FALLBACK_SCANS = ["low_confidence", "jump", "residual"];
/** The O-RU overrides a control that predates a jump or a stronger path. */
const OVERRIDE_SOURCES = ["jump", "stronger_path"];
const ARM_LABELS = { hold: "Hold-last", ru_only: "WLR", ru_tracker: "Tracker", xapp: "xApp" };

function createTrace(samples, name, getValue, style) {
  const x = samples.map((sample) => sample.time_s);
  return { name, x, y: samples.map((sample, index) => getValue(sample, index) ?? null), mode: "lines", ...style };
}

function createLineStyle(colourName, width = 2, opacity = 1) {
  return { line: { color: getColour(colourName, opacity), width } };
}

function createMarkerStyle(colourName) {
  return { mode: "markers", marker: { color: getColour(colourName), size: 4 } };
}

function renderTimeSeries(id, samples, run, traces, yaxis, overlays = {}) {
  const endS = Math.max(samples.at(-1).time_s, Math.min(5, run.seconds));
  const xaxis = createAxis({ range: [Math.max(0, endS - run.window_s), endS], ticksuffix: " s" });
  return renderChart(id, traces, { xaxis, yaxis: createAxis({ hoverformat: ".3f", ...yaxis }), ...overlays });
}

/** A shaded rectangle for each interval in which the UE is blocked. `ues` is parallel to `samples`. */
function createBlockageShapes(samples, ues) {
  const intervals = [];
  samples.forEach(({ time_s: timeS }, index) => {
    if (!ues[index]?.blocked) return;
    if (ues[index - 1]?.blocked) intervals.at(-1).x1 = timeS;
    else intervals.push({ x0: timeS, x1: timeS });
  });
  const style = { type: "rect", yref: "paper", y0: 0, y1: 1, layer: "below", line: { width: 0 } };
  return intervals.map((interval) => ({ ...style, ...interval, fillcolor: getColour("event", 0.1) }));
}

/** A dotted line and a caption at each arrival and departure of the UE. */
function createEventMarks(events) {
  const line = { color: getColour("muted"), width: 1, dash: "dot" };
  const shapes = events.map(({ timeS }) => ({ type: "line", x0: timeS, x1: timeS, yref: "paper", y0: 0, y1: 1, line }));
  const annotations = events.map(({ timeS, kind }) => ({
    x: timeS, y: 0.5, yref: "paper", text: kind, textangle: -90, showarrow: false, font: { size: 10 },
    xanchor: kind === "arrival" ? "left" : "right",
  }));
  return { shapes, annotations };
}

/** Insert a gap where the angle jumps, as it does to a reflection or to the next user. */
function insertGapsAtJumps(trace) {
  const isJump = (index) => index > 0 && Math.abs(trace.y[index] - trace.y[index - 1]) > JUMP_DEG;
  const insertGaps = (values) => values.flatMap((value, index) => (isJump(index) ? [null, value] : [value]));
  return { ...trace, x: insertGaps(trace.x), y: insertGaps(trace.y) };
}

/** A range of at least twice the third quartile, so that outliers do not flatten the chart. */
function computeErrorRange(traces) {
  const magnitudes = traces.flatMap((trace) => trace.y).filter((y) => y !== null).map(Math.abs);
  const quartile = magnitudes.sort((a, b) => a - b)[Math.floor(0.75 * magnitudes.length)] ?? 0;
  const limit = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50].find((step) => step > 2 * quartile) ?? 180;
  return [-1.1 * limit, 1.1 * limit];
}

export function drawUeAngles({ samples, events }, run, label) {
  const ues = samples.map((sample) => getUe(sample, label));
  const marks = createEventMarks(events.filter((event) => event.label === label));
  const shapes = [...createBlockageShapes(samples, ues), ...marks.shapes];
  const createAngleTrace = (name, field, style) => createTrace(samples, name, (_, index) => ues[index]?.[field], style);
  const createErrorTrace = (name, field, style) => {
    const computeError = (_, index) => ((ues[index]?.[field] ?? null) === null ? null : ues[index][field] - ues[index].true_deg);
    return createTrace(samples, name, computeError, style);
  };
  const render = (id, traces, yaxis, annotations = []) =>
    renderTimeSeries(id, samples, run, traces.map(insertGapsAtJumps), { ticksuffix: "°", ...yaxis }, { shapes, annotations });
  const truthStyle = createLineStyle("faint", 8, 0.6);
  getElement("elevation-card").hidden = run.array.rows < 2;
  const angles = [
    createAngleTrace("True", "true_deg", truthStyle),
    createAngleTrace("Measured", "measured_deg", createMarkerStyle("hold")),
    createAngleTrace("Forecast", "forecast_deg", createLineStyle("xapp")),
  ];
  render("angles", angles, {}, marks.annotations);
  if (run.array.rows > 1) {
    render("elevations", [
      createAngleTrace("True", "true_elevation_deg", truthStyle),
      createAngleTrace("Measured", "measured_elevation_deg", createMarkerStyle("hold")),
      createAngleTrace("Beam", "steered_elevation_deg", createLineStyle("xapp")),
    ]);
  }
  const errors = [
    createErrorTrace("Last measured (hold-last)", "measured_deg", createMarkerStyle("hold")),
    createErrorTrace("Beam", "steered_deg", createLineStyle("xapp")),
  ];
  render("errors", errors, { range: computeErrorRange(errors) });
}

export function drawLoss({ samples }, run) {
  const windows = samples.map(({ time_s: endS }) => samples.filter(({ time_s: timeS }) => timeS <= endS && timeS > endS - SMOOTHING_S));
  const traces = Object.entries(ARM_LABELS).map(([arm, name], rank) =>
    createTrace(samples, name, (_, index) => computeMeanLossDb(windows[index], arm), { ...createLineStyle(arm), legendrank: -rank }),
  );
  renderTimeSeries("loss", samples, run, traces, { rangemode: "tozero", ticksuffix: " dB" });
}

export function drawSiteModel({ siteStatuses }) {
  getElement("site-card").hidden = !siteStatuses.length;
  if (!siteStatuses.length) return;
  setText("site-caption", `Weight; ${siteStatuses.at(-1).examples.toLocaleString("en")} examples`);
  const trace = createTrace(siteStatuses, "Weight", ({ weight }) => 100 * weight, { ...createLineStyle("xapp"), showlegend: false });
  const yaxis = createAxis({ rangemode: "nonnegative", autorangeoptions: { include: [0, 10] }, ticksuffix: "%", hoverformat: ".1f" });
  renderChart("site", [trace], { xaxis: createAxis({ ticksuffix: " s" }), yaxis });
}

export function drawFallbacks({ samples }, run) {
  const computePercent = (counts, names) => (100 * sumCounts(counts, names)) / (sumCounts(counts) || 1);
  const createArea = (name, sources, colour) => {
    const style = { stackgroup: "all", fillcolor: colour, line: { width: 0, color: colour } };
    return createTrace(samples, name, (sample) => computePercent(sample.sources, sources), style);
  };
  const localSources = Object.keys(samples[0].sources).filter((name) => ![...XAPP_SOURCES, ...OVERRIDE_SOURCES, "none"].includes(name));
  const traces = [
    createArea("O-RU", localSources, getColour("ru_only", 0.7)),
    createArea("Override", OVERRIDE_SOURCES, getColour("event", 0.8)),
    createArea("xApp", XAPP_SOURCES, getColour("xapp", 0.22)),
    createTrace(samples, "Rescans", ({ scans }) => computePercent(scans, FALLBACK_SCANS) || null, createMarkerStyle("text")),
  ];
  renderTimeSeries("fallbacks", samples, run, traces, { range: [0, 103], dtick: 50, ticksuffix: "%", hoverformat: ".0f" });
}

export function drawLatency({ samples }, run) {
  const getMaxMs = ({ loop_ms: latenciesMs }) => (latenciesMs.length ? Math.max(...latenciesMs) : null);
  const trace = createTrace(samples, "Latency", getMaxMs, { ...createMarkerStyle("text"), showlegend: false });
  renderTimeSeries("latency", samples, run, [trace], { rangemode: "tozero", ticksuffix: " ms", hoverformat: ".1f" });
}
