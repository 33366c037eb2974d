// What stands around every tab: the bar, the notice, the headline, the tabs themselves and the next step.

import { audit, isSettled } from "./data.js";
import { all, byId, count, element, setText, share } from "./dom.js";
import { figures } from "./figures.js";
import { changesLabel, isDone, isExcluded, isOpen, isReviewed, rowsOf, state } from "./state.js";

const LABELING = { ask: "Label next", random: "Random draw" };
const TITLES = {
  ...(audit.firstKind === "ask" && LABELING),
  spot: "Spot check",
  suspect: "Suspect labels",
  outliers: "Outliers",
  twins: "Twins",
  alike: "Look-alikes",
  ambiguous: "Ambiguous",
  ...LABELING,
  blank: "Blank",
  all: "All images",
  conflicts: "Conflicts",
};
const waitingKinds = ["suspect", "outliers", "ambiguous", audit.firstKind === "ask" ? "ask" : "blank"];
const askedAbout = new Set(waitingKinds.flatMap((kind) => audit.sections[kind] ?? []));
const askedAsTwins = audit.sections.twins?.filter((row) => !askedAbout.has(row) && !isSettled(row)) ?? [];
const headlineBefore = [...byId("wrong-labels").childNodes];

for (const [value, title] of Object.entries(TITLES)) {
  if (value in audit.sections || value === "conflicts") byId("kinds").append(element("button", { value }, title, element("span")));
}

let drawn = {};

export function drawSummary() {
  if (drawn.revision !== state.revision) {
    drawCounts();
    drawFigures();
  }
  if (drawn.notice !== state.notice) drawNotice();
  drawn = { revision: state.revision, notice: state.notice };
  const hasWork = state.decisions.size || state.reached || state.sampled || state.names.some((name, at) => name !== audit.classes[at]);
  byId("undo").disabled = !state.undoSteps.length;
  byId("reset").disabled = byId("download-decisions").disabled = !hasWork;
  byId("done-download").hidden = !hasWork;
  byId("done-clean").hidden = Boolean(hasWork);
  for (const warning of all(".unsaved")) warning.hidden = state.canStore;
  for (const tab of byId("kinds").children) {
    tab.setAttribute("aria-pressed", tab.value === state.view.kind);
    if (tab.value === "spot") drawTabCount(tab, state.reached);
    if (tab.value === "conflicts") tab.hidden = !state.rivals.size && state.view.kind !== "conflicts";
  }
  setText(byId("next-command"), state.view.command);
  // An open dialog hides all that is not in it.
  const home = state.enlarged ? byId("viewer-notice") : document.querySelector(".bar");
  if (byId("notice").parentElement !== home) home.append(byId("notice"));
}

function drawTabCount(tab, done) {
  setText(tab.lastChild, `${done ? `${count(done)} / ` : ""}${count(rowsOf(tab.value).length)}`);
}

function drawCounts() {
  const rows = [...state.decisions.keys()];
  const waiting = [...askedAbout].filter(isOpen).length + askedAsTwins.filter((row) => !isDone(row, "twins")).length;
  const staying = askedAsTwins.filter((row) => isOpen(row) && isDone(row, "twins")).length;
  const [done, excluded] = [rows.length + staying, rows.filter(isExcluded).length];
  const parts = [`${count(done)} of ${count(done + waiting)} decided`, `${count(rows.filter(changesLabel).length)} changed`];
  byId("progress").textContent = [...parts, ...(excluded ? [`${count(excluded)} excluded`] : [])].join(" · ");
  for (const tab of byId("kinds").children) {
    const kind = tab.value;
    const known = { all: rows.length, random: state.sampled, spot: state.reached, conflicts: 0 }[kind];
    drawTabCount(tab, known ?? rowsOf(kind).filter((row) => (kind === "ask" ? isReviewed(row) : isDone(row, kind))).length);
  }
}

function drawFigures() {
  const { checked, labels, line, outlook } = figures();
  setText(byId("label-count"), count(labels));
  byId("done").hidden = !outlook?.isDone;
  if (outlook?.isDone) {
    const next = `The next ${count(outlook.suspects)} suspects would find about ${count(outlook.finds)} wrong.`;
    setText(byId("done-reason"), outlook.suspects ? next : "Every label has been checked.");
  }
  const isKnown = line || audit.checkedRate;
  setText(byId("wrong-title"), isKnown ? "Wrong labels that are left" : "Wrong labels");
  if (!isKnown) return byId("wrong-labels").replaceChildren(...headlineBefore);
  const [left, least, most] = checked.remaining.map((errors) => share(errors / Math.max(labels, 1)));
  const text = `${least} to ${most} by ${count(checked.answered)} checks; ${share(checked.rate)} before the review`;
  byId("wrong-labels").replaceChildren(element("b", {}, left), text);
}

function drawNotice() {
  const { text = "", command, offers = [] } = state.notice || {};
  byId("notice").hidden = !text;
  byId("notice").firstElementChild.replaceChildren(text, ...(command ? [element("code", {}, command)] : []));
  byId("notice-offers").replaceChildren(...offers.map(([label], value) => element("button", { value }, label)));
}
