// The entry point: polls the demo, renders the page, and binds its controls.

import { drawFallbacks, drawLatency, drawLoss, drawSiteModel, drawUeAngles } from "./charts.js";
import { POLICY_INPUT_IDS, renderControls, requestBlockage, requestPolicy } from "./controls.js";
import { getElement } from "./dom.js";
import { drawMap } from "./map.js";
import { applyUpdate, getFollowedLabel, getNode, state } from "./state.js";
import { renderSummary } from "./summary.js";

const POLL_PERIOD_MS = 200;
const MAX_POLL_PERIOD_MS = 2000;
const RETRY_PERIOD_MS = 1000;
const REQUEST_TIMEOUT_MS = 15000;
const CLIENT_ID = crypto.randomUUID();
const ALL_CHARTS = [drawMap, drawUeAngles, drawSiteModel, drawLoss, drawFallbacks, drawLatency];
// The map is redrawn at every poll. The time series alternate, which halves their CPU time.
const CHART_GROUPS = [[drawMap, drawUeAngles], [drawMap, drawSiteModel, drawLoss, drawFallbacks, drawLatency]];

let areChartsCreated = false;
let activeRequest = Promise.resolve();

function renderPage(charts = ALL_CHARTS) {
  renderSummary();
  if (!state.run) return;
  renderControls();
  const node = getNode();
  if (!node.samples.length || !charts.length) return;
  for (const drawChart of charts) drawChart(node, state.run, getFollowedLabel());
  if (!areChartsCreated) getElement("map").on("plotly_click", ({ points }) => selectUe(points[0].customdata));
  areChartsCreated = true;
}

function selectUe(label) {
  state.selectedLabel = label ?? state.selectedLabel;
  renderPage();
}

function selectNode(name) {
  Object.assign(state, { nodeName: name, selectedLabel: null });
  renderPage();
}

async function fetchState() {
  const query = new URLSearchParams({ client: CLIENT_ID, after: state.run?.sequence ?? 0 });
  const update = await fetch(`state?${query}`, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  state.isConnected = update !== null;
  if (!update) return;
  if (state.run && update.run.id !== state.run.id) location.reload(); // a new demo on the same port
  else applyUpdate(update);
}

/** Requests are serialised, so that no sample is applied twice. */
function refreshState() {
  return (activeRequest = activeRequest.then(fetchState));
}

async function pollUntilEnd() {
  for (let pollCount = 0; ; pollCount++) {
    await refreshState();
    if (state.run && state.run.phase !== "running") return renderPage();
    const startMs = performance.now();
    const charts = areChartsCreated ? CHART_GROUPS[pollCount % CHART_GROUPS.length] : ALL_CHARTS;
    renderPage(document.hidden || !state.isConnected ? [] : charts);
    // On a slow machine, rendering is limited to a third of one core.
    const idleMs = Math.min(2 * (performance.now() - startMs), MAX_POLL_PERIOD_MS);
    const delayMs = Math.max(state.isConnected ? POLL_PERIOD_MS : RETRY_PERIOD_MS, idleMs);
    await new Promise((resolve) => setTimeout(resolve, delayMs));
  }
}

getElement("node").addEventListener("change", ({ target }) => selectNode(target.value));
getElement("ue").addEventListener("change", ({ target }) => selectUe(target.value));
getElement("block").addEventListener("click", requestBlockage);
for (const id of POLICY_INPUT_IDS) {
  getElement(id).addEventListener("change", () => requestPolicy(refreshState).then(() => renderPage([])));
}
addEventListener("resize", () => renderPage());
pollUntilEnd();
