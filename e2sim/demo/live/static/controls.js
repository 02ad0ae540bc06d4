// The toolbar. Its messages are derived from the run's state, so that every tab shows the same.

import { getElement, setOptions, setText } from "./dom.js";
import { getFollowedLabel, getNode, getUe, isRunning, state } from "./state.js";

export const POLICY_INPUT_IDS = ["method", "observe", "budget"];
const BLOCKAGE_S = 3;
const BUDGET_FACTORS = [0.5, 1, 2, 4];
const [MIN_BUDGET_MS, MAX_BUDGET_MS] = [10, 2560];

/** The newest blockage request of this page. */
let blockage = null;
/** The choice that is being sent, or that waits for an earlier request to complete. */
let pendingChoice = null;
/** The last policy error, as { message, policyId }. It applies until the policy changes. */
let policyError = null;

/** POST a command. Return the response's JSON, or { error } with a message. */
async function postCommand(path, command) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(command) };
  try {
    const response = await fetch(path, request);
    return response.ok ? await response.json() : { error: (await response.text()).trim() };
  } catch {
    return { error: "no connection to the demo" };
  }
}

function getFollowedUe() {
  return getUe(getNode().samples.at(-1), getFollowedLabel());
}

export async function requestBlockage() {
  const ue = getFollowedUe();
  if (!ue || !isRunning()) return;
  const { label, attach } = ue;
  const request = { node: state.nodeName, label, attach, message: `Blockage of ${label} requested` };
  state.selectedLabel = label;
  blockage = request;
  const { error, time_s: timeS } = await postCommand("block", { node: request.node, ue: ue.ue, attach, seconds: BLOCKAGE_S });
  if (error) Object.assign(request, { message: `${label} was not blocked: ${error}`, isFinal: true, isError: true });
  else Object.assign(request, { requestedS: timeS, checkedS: timeS });
}

/** Advance the blockage's message over the samples that arrived since the last call. */
function updateBlockage() {
  const { label } = blockage;
  for (const sample of getNode(blockage.node).samples) {
    if (blockage.isFinal || !(sample.time_s > blockage.checkedS)) continue;
    blockage.checkedS = sample.time_s;
    const ue = getUe(sample, label);
    const time = `${sample.time_s.toFixed(1)} s`;
    if (ue?.attach !== blockage.attach) {
      const consequence = blockage.startTime ? "which ended its blockage" : "before its blockage began";
      Object.assign(blockage, { message: `${label} left the cell at ${time}, ${consequence}`, isFinal: true });
    } else if (ue.blocked) {
      blockage.startTime ??= time;
      blockage.message = `${label} is blocked since ${blockage.startTime}`;
    } else if (sample.time_s < blockage.requestedS + BLOCKAGE_S) {
      blockage.startTime = undefined; // a random blockage ended before the requested one began
    } else if (blockage.startTime) {
      Object.assign(blockage, { message: `${label} was blocked from ${blockage.startTime} to ${time}`, isFinal: true });
    }
  }
}

/** The inputs stay enabled, to keep the keyboard focus. Of several quick changes, the last is sent. */
export async function requestPolicy(refreshState) {
  const isSending = pendingChoice !== null;
  const method = getElement("method").value;
  const budgetMs = Number(getElement("budget").value);
  pendingChoice = {
    // A policy cannot name an imported class. Without a method, the xApp uses its start-up method.
    method: method === state.run.startup_method ? null : method,
    observe_only: getElement("observe").checked,
    sounding_budget_ms: !budgetMs || budgetMs === state.run.sounding_ms ? null : budgetMs,
  };
  if (isSending) return;
  let sentChoice, message;
  while (sentChoice !== pendingChoice) {
    sentChoice = pendingChoice;
    message = (await postCommand("policy", sentChoice)).error;
    await refreshState();
  }
  policyError = message ? { message, policyId: state.run.policy.id } : null;
  pendingChoice = null;
}

function describePolicy({ policy, exited_processes: exitedProcesses }) {
  if (pendingChoice) return ["Sending an A1 policy…"];
  if (policyError?.policyId === policy.id) return [`The policy was not applied: ${policyError.message}`, "error"];
  if (!policy.id || exitedProcesses.length) return [""];
  const parts = [policy.method, policy.observe_only && "observe only", policy.sounding_budget_ms && `${policy.sounding_budget_ms} ms`];
  return [`A1 policy enforced: ${parts.filter(Boolean).join(", ")}`];
}

function renderPolicyControls(run) {
  for (const id of POLICY_INPUT_IDS) getElement(id).disabled = run.phase !== "running" || run.exited_processes.length > 0;
  getElement("budget-label").hidden = !run.is_scheduled;
  setText("policy-status", ...describePolicy(run));
  if (pendingChoice) return;
  setOptions("method", run.methods.map((method) => [method, method]), run.policy.method);
  getElement("observe").checked = run.policy.observe_only;
  const budgetsMs = BUDGET_FACTORS.map((factor) => Math.ceil(factor * run.sounding_ms)).filter((ms) => ms >= MIN_BUDGET_MS && ms <= MAX_BUDGET_MS);
  setOptions("budget", budgetsMs.map((ms) => [String(ms), `${ms} ms`]), String(run.policy.sounding_budget_ms ?? run.sounding_ms));
}

function renderUeControls(run) {
  const { samples, lastSeenS } = getNode();
  const followedLabel = getFollowedLabel();
  const formatOption = ([label, timeS]) => [label, timeS < samples.at(-1).time_s ? `${label} (left at ${timeS.toFixed(0)} s)` : label];
  getElement("node-label").hidden = run.nodes.length < 2;
  setOptions("node", run.nodes.map((name) => [name, name]), state.nodeName);
  setOptions("ue", [...lastSeenS].map(formatOption), followedLabel ?? "");
  getElement("block").setAttribute("aria-disabled", !(isRunning() && getFollowedUe()));
  const title = /^\d+$/.test(followedLabel) ? `UE ${followedLabel}` : followedLabel;
  for (const element of document.querySelectorAll(".followed")) element.textContent = title ?? "a UE";
  if (!blockage) return;
  updateBlockage();
  setText("blockage-status", blockage.message, blockage.isError ? "error" : "");
}

export function renderControls() {
  renderUeControls(state.run);
  renderPolicyControls(state.run);
}
