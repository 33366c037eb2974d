// The work and the place, kept in the browser's storage and shared between its tabs.

import { audit } from "./data.js";
import { isDecision, placeName, state } from "./state.js";

const VIEW_KEY = `${audit.storageKey}-place`;
const UNDO_KEY = `${audit.storageKey}-undo`;

// `where` names the storage, since even asking for it throws in a browser that forbids it.
export function storedText(key, where = "localStorage") {
  try {
    return window[where].getItem(key);
  } catch {
    return null;
  }
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

export const readStored = (key, where) => parsed(storedText(key, where));

export function store(key, value, where = "localStorage") {
  try {
    window[where].setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

let lastStored = null; // the work as this tab last read or wrote it

// Takes over what other tabs have changed since then, and nothing else.
export function readWork() {
  const text = storedText(audit.storageKey);
  if (text === lastStored) return;
  const [before, now] = [lastStored, text].map((one) => parsed(one) ?? {});
  if (JSON.stringify(now.names) !== JSON.stringify(before.names)) state.names = now.names ?? audit.classes;
  for (const name of ["decisions", "rivals"]) {
    const [was, is] = [before, now].map((work) => new Map(work[name]?.filter((one) => isDecision(one, work.names))));
    for (const row of was.keys()) if (!is.has(row)) state[name].delete(row);
    for (const [row, choice] of is) if (was.get(row) !== choice) state[name].set(row, choice);
  }
  if (now.reached !== before.reached) state.reached = Math.min(now.reached ?? 0, audit.draw.weights.length);
  if (now.sampled !== before.sampled) state.sampled = now.sampled ?? 0;
  lastStored = text;
  state.revision++;
}

export function storeWork() {
  const { reached, sampled, names } = state;
  const work = { decisions: [...state.decisions], rivals: [...state.rivals], reached, sampled, names };
  state.revision++;
  state.canStore = store(audit.storageKey, work);
  state.atRisk = !state.canStore;
  if (state.canStore) lastStored = JSON.stringify(work);
  [state.undoSteps, state.undoSteps.slice(-1), []].some((steps) => store(UNDO_KEY, steps, "sessionStorage"));
}

// A reload returns to this tab's own place, and a new tab to the latest of any.
export function readView() {
  const { row, ...view } = readStored(VIEW_KEY, "sessionStorage") ?? readStored(VIEW_KEY) ?? {};
  Object.assign(state.view, view);
  if (row !== undefined) state.view.places[placeName()] = { row }; // as an earlier page stored it
  state.undoSteps = readStored(UNDO_KEY, "sessionStorage") ?? [];
}

export function storeView() {
  store(VIEW_KEY, state.view, "sessionStorage");
  if (!store(VIEW_KEY, state.view)) state.canStore = false;
}
