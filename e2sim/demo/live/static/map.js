// The map, in the plane through the array's horizontal axis and each UE. A UE is drawn at its true
// distance and cone angle, so a correctly steered beam passes through it.

import { getElement, setText } from "./dom.js";
import { XAPP_SOURCES, getUe } from "./state.js";
import { FONT, createAxis, escapeMarkup, getColour, renderChart } from "./style.js";

const RADIANS_PER_DEG = Math.PI / 180;
const PATTERN_FLOOR_DB = -32;
const STEPS_PER_LOBE = 10;
const MAX_BEAMS = 16;
const TRAIL_SAMPLES = 8;
const EXTENT_SAMPLES = 80;
const MAX_LABEL_LENGTH = 24;
const MAX_LABELS = 128;
const LABEL_HEIGHT_PX = 18;
const LABEL_OFFSET_PX = 15;
const MARKER_RADIUS_PX = 4;
const MAX_LISTED_EVENTS = 3;
const ARRIVAL_HIGHLIGHT_S = 1;
const REFLECTION_THRESHOLD_DEG = 3;
const MARGIN_PX = { l: 54, r: 16, t: 30, b: 42 };

const textContext = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });

function convertPolar(distanceM, angleDeg) {
  return [distanceM * Math.sin(angleDeg * RADIANS_PER_DEG), distanceM * Math.cos(angleDeg * RADIANS_PER_DEG)];
}

function getPosition(ue) {
  return [ue.x_m, Math.hypot(ue.y_m, ue.drop_m)];
}

function getDistanceM(ue) {
  return Math.hypot(...getPosition(ue));
}

/** The outline of a matched beam's horizontal pattern in dB, with its peak at the UE's distance. */
function computePattern(ue, { columns, spacing }, lobeCount) {
  const steeredSine = Math.sin(ue.steered_deg * RADIANS_PER_DEG);
  const points = [[0, 0]];
  for (let step = -lobeCount * STEPS_PER_LOBE; step <= lobeCount * STEPS_PER_LOBE; step++) {
    const sineOffset = step / (STEPS_PER_LOBE * columns * spacing);
    if (Math.abs(steeredSine + sineOffset) > 1) continue;
    const phase = Math.PI * spacing * sineOffset;
    const amplitude = step ? Math.sin(columns * phase) / (columns * Math.sin(phase)) : 1;
    const radius = Math.max(0, 1 - (20 * Math.log10(Math.min(1, Math.abs(amplitude)))) / PATTERN_FLOOR_DB);
    points.push(convertPolar(radius * getDistanceM(ue), Math.asin(steeredSine + sineOffset) / RADIANS_PER_DEG));
  }
  return [...points, [0, 0]];
}

/** One trace of several polylines. An empty one still has a legend entry. */
function createPolylines(polylines, style) {
  const points = [[null, null], ...polylines.flatMap((polyline) => [...polyline, [null, null]])];
  const [x, y] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return { x, y, mode: "lines", hoverinfo: "skip", ...style };
}

function createBeamTrace(ues, array, colourName, isFollowed) {
  const outlines = ues.map((ue) => computePattern(ue, array, isFollowed ? array.columns : 1));
  const line = { color: getColour(colourName, isFollowed ? 1 : 0.45), width: isFollowed ? 1.3 : 0.8 };
  return createPolylines(outlines, { line, fill: "toself", fillcolor: getColour(colourName, isFollowed ? 0.35 : 0.1) });
}

function createBeamTraces(ues, array, followedLabel) {
  return [["xapp", "xApp"], ["ru_only", "O-RU"]].flatMap(([colourName, name]) => {
    const steered = ues.filter((ue) => XAPP_SOURCES.includes(ue.source) === (colourName === "xapp"));
    const followed = steered.filter((ue) => ue.label === followedLabel);
    return [
      createBeamTrace(steered.filter((ue) => ue.label !== followedLabel), array, colourName, false),
      { ...createBeamTrace(followed, array, colourName, true), name, showlegend: true },
    ];
  });
}

/** The strongest path, where it is not the direct one. The reflector is drawn at the UE's distance. */
function createReflectionTrace(ues) {
  const getDirectDeg = (ue) => Math.atan2(...getPosition(ue)) / RADIANS_PER_DEG;
  const reflected = ues.filter((ue) => Math.abs(ue.true_deg - getDirectDeg(ue)) > (ue.blocked ? 0.1 : REFLECTION_THRESHOLD_DEG));
  const polylines = reflected.map((ue) => [[0, 0], convertPolar(getDistanceM(ue), ue.true_deg), getPosition(ue)]);
  const colour = getColour("event", 0.8);
  const trace = createPolylines(polylines, { name: "Reflection", showlegend: true, mode: "lines+markers" });
  const size = trace.x.map((_, index) => (index % 4 === 2 ? 9 : 0)); // a marker at each reflector
  return { ...trace, line: { color: colour, width: 1.2, dash: "dot" }, marker: { symbol: "diamond", size, color: colour, opacity: 1 } };
}

function createTrailTrace(ues, samples) {
  const listPositions = ({ label, attach }) =>
    samples.slice(-TRAIL_SAMPLES).map((sample) => getUe(sample, label)).filter((ue) => ue?.attach === attach).map(getPosition);
  return createPolylines(ues.map(listPositions), { line: { color: getColour("faint", 0.6), width: 3 } });
}

/** Each UE's label, or "" where it would cover a marker or an earlier label. The first always stays. */
function placeLabels(ues, pixelsPerM, getSuffix) {
  const centres = ues.map((ue) => getPosition(ue).map((metres) => metres * pixelsPerM));
  const boxes = centres.map(([x, y]) => ({ x, y, halfWidth: MARKER_RADIUS_PX, halfHeight: MARKER_RADIUS_PX }));
  return ues.map((ue, index) => {
    if (index >= MAX_LABELS) return "";
    const text = ue.label.slice(0, MAX_LABEL_LENGTH) + getSuffix(ue);
    const [x, y] = [centres[index][0], centres[index][1] + LABEL_OFFSET_PX];
    const [halfWidth, halfHeight] = [textContext.measureText(text).width / 2 + 2, LABEL_HEIGHT_PX / 2];
    const isOverlapping = (box) => Math.abs(box.x - x) < box.halfWidth + halfWidth && Math.abs(box.y - y) < box.halfHeight + halfHeight;
    if (index > 0 && boxes.some(isOverlapping)) return "";
    boxes.push({ x, y, halfWidth, halfHeight });
    return escapeMarkup(text);
  });
}

function createUeTrace(ues, followedLabel, arrivedLabels, pixelsPerM) {
  const getSuffix = (ue) => (ue.blocked ? " (blocked)" : arrivedLabels.has(ue.label) ? " (new)" : "");
  const positions = ues.map(getPosition);
  return {
    name: "UEs",
    x: positions.map(([x]) => x),
    y: positions.map(([, y]) => y),
    customdata: ues.map((ue) => ue.label),
    text: placeLabels(ues, pixelsPerM, getSuffix),
    hovertext: ues.map((ue) => escapeMarkup(ue.label)),
    mode: "markers+text",
    textposition: "top center",
    textfont: { color: ues.map((ue) => getColour(ue.blocked ? "event" : "text")) },
    hoverinfo: "text",
    cliponaxis: false,
    marker: {
      size: ues.map((ue) => (ue.label === followedLabel ? 14 : 10)),
      symbol: ues.map((ue) => (ue.blocked ? "x" : "circle")),
      color: ues.map((ue) => getColour(ue.blocked ? "event" : ue.label === followedLabel ? "xapp" : "text")),
      line: { color: "#fff", width: 1.5 },
      opacity: 1,
    },
  };
}

/** Axis ranges of equal scale that hold all recent UEs. Steps of 10 m keep the scale steady. */
function computeViewport(samples, reflections) {
  let [halfWidthM, depthM] = [10, 10];
  const includePoint = (x, y) => ([halfWidthM, depthM] = [Math.max(halfWidthM, Math.abs(x)), Math.max(depthM, y)]);
  for (const { ues } of samples.slice(-EXTENT_SAMPLES)) {
    ues.x_m.forEach((x, row) => includePoint(x, Math.hypot(ues.y_m[row], ues.drop_m[row])));
  }
  reflections.x.forEach((x, index) => includePoint(x, reflections.y[index]));
  [halfWidthM, depthM] = [halfWidthM, depthM].map((metres) => 10 * Math.ceil((1.08 * metres) / 10));
  const { clientWidth, clientHeight } = getElement("map");
  const [widthPx, heightPx] = [clientWidth - MARGIN_PX.l - MARGIN_PX.r, clientHeight - MARGIN_PX.t - MARGIN_PX.b];
  const pixelsPerM = Math.min(widthPx / (2 * halfWidthM), heightPx / (1.12 * depthM));
  const [widthM, heightM] = [widthPx / pixelsPerM, heightPx / pixelsPerM];
  return { pixelsPerM, xRange: [-widthM / 2, widthM / 2], yRange: [-0.1 * heightM, 0.9 * heightM] };
}

function renderCaptions(ueCount, events) {
  const beams = ueCount > MAX_BEAMS ? `, ${MAX_BEAMS} of them with their beams` : " with their beams";
  setText("map-caption", `${ueCount} UEs${beams}. Click one to follow it.`);
  const formatEvent = ({ timeS, label, kind }) => `${timeS.toFixed(1)} s: ${label} ${kind === "arrival" ? "arrived" : "left"}`;
  setText("events", events.slice(-MAX_LISTED_EVENTS).map(formatEvent).join(" · "));
}

export function drawMap({ samples, events }, run, followedLabel) {
  const sample = samples.at(-1);
  const getPriority = (ue) => (ue.label === followedLabel ? 2 : Number(ue.blocked));
  const ues = sample.ues.label.map((label) => getUe(sample, label)).sort((a, b) => getPriority(b) - getPriority(a));
  const detailedUes = ues.slice(0, MAX_BEAMS);
  const arrivals = events.filter(({ kind, timeS }) => kind === "arrival" && timeS > sample.time_s - ARRIVAL_HIGHLIGHT_S);
  const reflections = createReflectionTrace(detailedUes);
  const { pixelsPerM, xRange, yRange } = computeViewport(samples, reflections);
  const arrayMarker = { symbol: "square", size: 12, color: getColour("text") };
  const traces = [
    createTrailTrace(detailedUes, samples),
    ...createBeamTraces(detailedUes, run.array, followedLabel),
    reflections,
    { x: [0], y: [0], mode: "markers+text", text: ["O-RU"], textposition: "bottom center", marker: arrayMarker, hoverinfo: "skip" },
    createUeTrace(ues, followedLabel, new Set(arrivals.map(({ label }) => label)), pixelsPerM),
  ];
  renderCaptions(ues.length, events);
  const createTitle = (text) => ({ text, standoff: 6, font: { size: 12 } });
  return renderChart("map", traces.map((trace) => ({ showlegend: false, ...trace })), {
    margin: MARGIN_PX,
    hovermode: "closest",
    xaxis: createAxis({ range: xRange, title: createTitle("Along the array (m)") }),
    yaxis: createAxis({ range: yRange, title: createTitle("From the array's axis (m)") }),
  });
}
