// The page's copy of the run. It holds every node and UE, so it stays usable after the demo exits.

export const XAPP_SOURCES = ["control", "corrected"];
const MAX_SITE_STATUSES = 3600;

export const state = {
  run: null,
  /** A NodeHistory for each node name. */
  nodes: new Map(),
  nodeName: "",
  /** The label of the UE that the user selected, or null. */
  selectedLabel: null,
  isConnected: true,
};

class NodeHistory {
  samples = [];
  /** Arrivals and departures, as { timeS, label, kind }. */
  events = [];
  /** For the label of each UE that the page has received, the time of its newest sample. */
  lastSeenS = new Map();
  /** The site model's status since the page was opened, as { time_s, weight, examples }. */
  siteStatuses = [];
  receivedAtMs = performance.now();

  addSiteStatus(status) {
    const timeS = this.samples.at(-1)?.time_s;
    if (timeS >= (this.siteStatuses.at(-1)?.time_s ?? 0) + 1) this.siteStatuses.push({ ...status, time_s: timeS });
    if (this.siteStatuses.length > MAX_SITE_STATUSES) this.siteStatuses.shift();
  }

  addSample(sample, windowS) {
    sample.rowByLabel = new Map(sample.ues.label.map((label, row) => [label, row]));
    const previous = this.samples.at(-1);
    if (previous) {
      const addEvents = (kind, labels) => labels.forEach((label) => this.events.push({ timeS: sample.time_s, label, kind }));
      addEvents("departure", listMissingUsers(previous, sample));
      addEvents("arrival", listMissingUsers(sample, previous));
    }
    for (const label of sample.ues.label) this.lastSeenS.set(label, sample.time_s);
    this.samples.push(sample);
    this.receivedAtMs = performance.now();
    const startS = sample.time_s - windowS;
    while (this.samples[0].time_s < startS) this.samples.shift();
    while (this.events[0]?.timeS < startS) this.events.shift();
  }
}

/** The labels of the users in `sample` that `other` lacks. A new `attach` value is a new user. */
function listMissingUsers(sample, other) {
  return sample.ues.label.filter((label, row) => other.ues.attach[other.rowByLabel.get(label)] !== sample.ues.attach[row]);
}

export function getNode(name = state.nodeName) {
  if (!state.nodes.has(name)) state.nodes.set(name, new NodeHistory());
  return state.nodes.get(name);
}

export function applyUpdate({ run, samples }) {
  state.run = run;
  state.nodeName ||= run.nodes[0] ?? "";
  for (const sample of samples) getNode(sample.node).addSample(sample, run.window_s);
  for (const [name, status] of Object.entries(run.sites)) getNode(name).addSiteStatus(status);
}

/** One UE of a sample as an object, or undefined if it is absent. */
export function getUe(sample, label) {
  const row = sample?.rowByLabel.get(label);
  if (row === undefined) return undefined;
  return Object.fromEntries(Object.entries(sample.ues).map(([field, column]) => [field, column[row]]));
}

/** The selected UE's label. Until the user selects one, that of the first UE in the cell. */
export function getFollowedLabel() {
  const { samples } = getNode();
  return state.selectedLabel ?? samples.findLast((sample) => sample.ues.label.length)?.ues.label[0] ?? null;
}

export function isRunning() {
  return state.isConnected && state.run?.phase === "running";
}

export function sumValues(values) {
  return values.reduce((sum, value) => sum + value, 0);
}

/** The sum of a sample's counts for `names`, by default all. */
export function sumCounts(counts, names = Object.keys(counts)) {
  return sumValues(names.map((name) => counts[name]));
}

/** The mean RSRP loss of an arm over the slots of `samples`, or null if there are none. */
export function computeMeanLossDb(samples, arm) {
  const slotCount = sumValues(samples.map((sample) => sample.slot_count));
  return slotCount ? sumValues(samples.map((sample) => sample.rsrp_loss_sum_db[arm])) / slotCount : null;
}
