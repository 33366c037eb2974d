// Which action a key or a click stands for, and the start of the page.

import { actions } from "./actions.js";
import { rowOf } from "./cards.js";
import { audit } from "./data.js";
import { all, byId } from "./dom.js";
import { parseWork, saveFile, sheet, workText } from "./files.js";
import { NEIGHBOUR_KEYS, drawLabeling } from "./label_view.js";
import { drawList, drawViewer } from "./list_view.js";
import { drawPicker, listenToPicker } from "./picker.js";
import { checkPreviews } from "./pictures.js";
import { currentCard, focusCurrent, isInView, newlySeen, reveal } from "./screen.js";
import { drawSpotCheck } from "./spot_view.js";
import {
  NO_FILTERS, PAGE_SIZE, currentRow, digitClasses, isOneByOne, isOpen, neighboursOf, pageStart, state, wasWrong,
} from "./state.js";
import { readWork, storeView } from "./storage.js";
import { drawSummary } from "./summary_view.js";

const LIST_KEYS = { a: "accept", k: "keep", o: "other", n: "none", c: "clear", x: "exclude", t: "theirs" };
const LABEL_KEYS = { o: "other", n: "none", s: "skip", x: "exclude" };
const KEYS = {
  spot: { ...LABEL_KEYS, k: "keep" },
  ask: LABEL_KEYS,
  random: LABEL_KEYS,
  alike: { ...LIST_KEYS, x: undefined },
  conflicts: { ...LIST_KEYS, k: "mine" },
};
const VIEWS = { spot: drawSpotCheck, label: drawLabeling, list: drawList };
const DOUBLE_CLICK_MS = 180; // Nobody judges a new picture in less.
const SETTLE_MS = 150; // A card that was only scrolled past has not been seen.
const [viewer, picker] = [byId("viewer"), byId("picker")];

const shownView = () => (state.view.kind === "spot" ? "spot" : isOneByOne() ? "label" : "list");

// Runs an action and draws the result.
function perform(name, ...values) {
  const isOwn = !["follow", "see", "miss"].includes(name);
  readWork();
  if (isOwn && !state.notice?.stays) state.notice = null;
  const reveals = actions[name](...values) === true;
  if (isOwn) storeView();
  drawSummary();
  for (const id of Object.keys(VIEWS)) byId(id).hidden = id !== shownView();
  VIEWS[shownView()]();
  drawViewer();
  drawPicker();
  if (reveals && !state.enlarged) reveal();
  if (document.activeElement.matches("body, .card, dialog:not([open]), dialog:not([open]) *")) focusCurrent();
  watchSightings();
}

let sightingTimer;

function watchSightings() {
  clearTimeout(sightingTimer);
  sightingTimer = setTimeout(() => {
    const rows = newlySeen().map(rowOf);
    if (rows.length) perform("see", rows);
  }, SETTLE_MS);
}

// Keys

function buttonFor(key) {
  return isOneByOne() && /^[1-9]$/.test(key) ? digitClasses()[key - 1] : (KEYS[state.view.kind] ?? LIST_KEYS)[key];
}

// The keys of Label next that decide nothing.
function labelingAction(key) {
  if (shownView() === "label" && key === "r") return ["rename"];
  if (state.view.kind !== "ask") return undefined;
  const neighbour = neighboursOf(currentRow())[[...NEIGHBOUR_KEYS].indexOf(key)];
  return key === "t" || neighbour !== undefined ? ["tick", neighbour] : undefined;
}

function cardsAcross() {
  return state.enlarged ? 1 : getComputedStyle(byId("cards")).gridTemplateColumns.split(" ").length;
}

// The action that a key stands for now, with its arguments.
function actionFor({ key, target }) {
  const [button, card] = [buttonFor(key.toLowerCase()), currentCard()];
  const across = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const down = isOneByOne() ? undefined : { ArrowUp: -1, ArrowDown: 1 }[key];
  const opens = (key === " " || key === "Enter") && !isOneByOne() && !target.matches("button, a, input");
  if (key.toLowerCase() === "u") return ["undo"];
  if (labelingAction(key.toLowerCase())) return labelingAction(key.toLowerCase());
  if (state.enlarged && (opens || key === "Escape")) return ["shrink"];
  if (card && !state.enlarged && !isInView(card)) {
    // Nothing is decided unseen. The key selects a card that is in view, or brings one there.
    if (button === undefined && !across) return undefined;
    const inView = all("#list:not([hidden]) .card").filter(isInView).map(rowOf);
    return inView.length ? ["select", inView.find(isOpen) ?? inView[0]] : ["step", 0];
  }
  if (button !== undefined) return ["answer", button];
  if (across || down) return ["step", across ?? down * cardsAcross()];
  return opens && card ? ["enlarge", currentRow()] : undefined;
}

let pointedAt = null; // the control that was last pressed with the pointer
let keyIsDown = false;

function onKey(event) {
  const { target, key, repeat } = event;
  keyIsDown = true;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "Tab") pointedAt = null;
  // A filter that was set with the pointer does not keep the keys.
  if (target.matches("input:not([type=checkbox])") || (target.matches("select") && target !== pointedAt)) {
    if (key !== "Enter" && key !== "Escape") return;
    focusCurrent();
    return reveal();
  }
  if (key === "/" && !state.enlarged && !isOneByOne()) {
    event.preventDefault();
    return byId("search").focus();
  }
  const action = actionFor(event);
  if (action || (repeat && key === "Enter")) event.preventDefault();
  // Only moving may repeat, so a held key decides one card.
  if (!action || (repeat && action[0] !== "step")) return;
  if (!target.matches(".card")) focusCurrent();
  perform(...action);
}

document.addEventListener("keydown", onKey);
document.addEventListener("keyup", () => (keyIsDown = false));

// Clicks

// A button that is clicked takes no focus, or Space would press it again.
document.addEventListener("mousedown", (event) => {
  [pointedAt, keyIsDown] = [event.target.closest("select"), false];
  if (picker.open || !event.target.closest("button")) return;
  event.preventDefault();
  focusCurrent();
});

let lastAnswer = {};

// Where one card follows another, clicks in quick succession each count, but not a double click.
function isOwnClick({ detail, timeStamp }, button) {
  if (detail > 1 && (button !== lastAnswer.button || timeStamp - lastAnswer.timeStamp < DOUBLE_CLICK_MS)) return false;
  lastAnswer = { button, timeStamp };
  return true;
}

function onSingleCardClick(event) {
  const neighbour = event.target.closest("[data-neighbour]")?.dataset.neighbour;
  if (neighbour) perform("tick", Number(neighbour));
  const button = event.target.closest("[data-action]")?.dataset.action;
  if (button && isOwnClick(event, button)) perform("answer", /^\d/.test(button) ? Number(button) : button);
}

document.addEventListener("click", ({ detail }) => detail === 1 && (lastAnswer = {}), true);
byId("enlarged").onclick = byId("spot-card").onclick = byId("label-card").onclick = onSingleCardClick;
byId("cards").onclick = ({ target, detail }) => {
  const card = target.closest(".card");
  if (!card || detail > 1) return; // The rest of a double click would take its decision back.
  const button = target.closest("[data-action]")?.dataset.action;
  if (button) perform("toggle", rowOf(card), button);
  else perform(target.closest(".picture") ? "enlarge" : "select", rowOf(card));
};
viewer.onclick = ({ target, detail }) => target === viewer && detail < 2 && perform("shrink");
viewer.onclose = () => state.enlarged && !viewer.open && perform("shrink");

function turnTo(page) {
  byId("review").scrollIntoView();
  focusCurrent();
  perform("turnTo", page);
}

function download(name, type, text, ...notice) {
  saveFile(name, type, text);
  perform("saved", ...notice);
}

function downloadSheet(isWhole) {
  const { name, text, advice, command } = sheet(isWhole);
  download(name, "text/csv", text, `Downloaded ${name}. ${advice}`.trim(), command);
}

const BUTTONS = {
  undo: () => perform("undo"),
  reset: () => confirm("Discard every decision on this page?") && perform("startOver"),
  save: () => download("audit-decisions.json", "application/json", workText()),
  load: () => byId("load-file").click(),
  download: () => downloadSheet(true),
  "download-decisions": () => downloadSheet(false),
  "notice-close": () => perform("tell", null),
  unfilter: () => perform("filter", NO_FILTERS),
  elsewhere: () => perform("openList", "all"),
  previous: () => turnTo(pageStart() / PAGE_SIZE),
  next: () => turnTo(pageStart() / PAGE_SIZE + 2),
  "decide-seen": ({ detail }) => detail < 2 && perform("decideSeen"),
  "viewer-previous": () => perform("step", -1),
  "viewer-next": () => perform("step", 1),
  "viewer-close": () => perform("shrink"),
  "spot-back": () => perform("step", -1),
  "label-back": () => perform("step", -1),
  "label-download": () => downloadSheet(false),
  "label-random": ({ detail }) => detail < 2 && perform("openList", "random"),
  "tick-all": () => perform("tick"),
  rename: () => perform("rename"),
  "class-list": ({ target }) => target.closest("button") && perform("rename", Number(target.closest("button").value)),
  "spot-more": ({ detail }) => detail < 2 && perform("checkMore"),
  "spot-suspects": ({ detail }) => detail < 2 && perform("openList", audit.sections.suspect ? "suspect" : "all"),
  "spot-revisit": () => perform("showRow", "spot", state.listed.find((row) => Number.isNaN(wasWrong(row)))),
};
for (const [id, onclick] of Object.entries(BUTTONS)) byId(id).onclick = onclick;
for (const tab of byId("kinds").children) tab.onclick = () => perform("openList", tab.value);
byId("notice-offers").onclick = ({ target, detail }) => {
  // The first of two clicks may have brought up another offer.
  if (!target.matches("button") || detail > 1) return;
  const [, ...action] = state.notice.offers[target.value];
  perform("tell", null);
  perform(...action);
};
byId("confusion")?.addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  byId("review").scrollIntoView();
  perform("openList", "all", { ...target.dataset });
});

// Other controls

for (const id of ["given", "suggested"]) {
  byId(id).onchange = ({ target }) => {
    if (!keyIsDown) focusCurrent(); // Or the rest of a typed name would decide cards.
    perform("filter", { [id]: target.value });
  };
}
byId("search").oninput = ({ target }) => perform("filter", { search: target.value });
byId("undecided").onchange = ({ target }) => {
  focusCurrent();
  perform("filter", { undecided: target.checked });
};
byId("page").onchange = ({ target }) => turnTo(target.valueAsNumber);
byId("load-file").onchange = async ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  try {
    perform("merge", parseWork(await file.text()), file.name);
  } catch (error) {
    perform("tell", `Nothing was loaded from ${file.name}. ${error.message}`);
  }
  target.value = ""; // Or choosing the same file again would do nothing.
};

for (const name of ["scroll", "resize", "visibilitychange"]) addEventListener(name, watchSightings);
byId("cards").addEventListener("load", watchSightings, true);
listenToPicker((picked) => perform("pick", picked));
document.addEventListener("unseeable", ({ detail: row }) => state.unseeable.has(row) || perform("miss", row));
addEventListener("storage", ({ key }) => key === audit.storageKey && perform("follow"));
addEventListener("beforeunload", (event) => {
  if (state.atRisk) event.preventDefault();
});

history.scrollRestoration = "manual";
perform("start");
checkPreviews(() => (byId("no-pictures").hidden = false));
document.body.dataset.ready = "";
