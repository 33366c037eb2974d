// Decisions that the first version of this page stored. They are copied, and left as they are.
//
// Its storage key could be the same for several runs. So only the first of them to be opened takes
// the decisions by itself, and the others ask.

import { audit } from "./data.js";
import { classOf, isDecision } from "./state.js";
import { readStored, store, storedText } from "./storage.js";

const OWNER_KEY = `${audit.firstPage.storageKey}-owner`;
const TAKEN_KEY = `${audit.storageKey}-first-page`;

export function firstPageDecisions(saved) {
  const changes = new Map();
  for (const [section, rows] of Object.entries(audit.firstPage.leftOut)) {
    if (saved.rest?.[section]) for (const row of rows) changes.set(row, "unchecked");
  }
  for (const [key, choice] of Object.entries(saved.rows ?? {})) {
    // Its "Accept all" took cards that were never shown, and left no sign of which.
    changes.set(Number(key), choice === classOf(key, "unchecked") ? "unchecked" : choice);
  }
  return [...changes].filter((change) => isDecision(change));
}

export function noteFirstPageTaken(saved) {
  store(OWNER_KEY, audit.storageKey);
  store(TAKEN_KEY, saved);
}

// Null if there is nothing that has not been taken yet.
export function firstPageWork() {
  const saved = readStored(audit.firstPage.storageKey);
  if (!saved || JSON.stringify(saved) === storedText(TAKEN_KEY)) return null;
  const { length } = firstPageDecisions(saved);
  return length ? { saved, length, isOwn: audit.firstPage.mayBeOwn && !readStored(OWNER_KEY) } : null;
}
