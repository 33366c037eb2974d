// Which action a key or a click stands for, and the start of the page.

const LIST_KEYS = { a: "accept", k: "keep", o: "other", c: "clear", x: "exclude", t: "theirs" };
const SPOT_KEYS = { k: "keep", o: "other", s: "skip", x: "exclude" };
const DOUBLE_CLICK_MS = 180; // Nobody judges a new picture in less.

// Keys

function buttonFor(key) {
  if (!isSpotCheck()) return LIST_KEYS[key];
  const hasButton = audit.classes.length <= MAX_CLASS_BUTTONS && /^[1-9]$/.test(key) && key <= audit.classes.length;
  return hasButton ? key - 1 : SPOT_KEYS[key];
}

function cardsAcross() {
  return state.enlarged ? 1 : getComputedStyle(byId("cards")).gridTemplateColumns.split(" ").length;
}

// The action that a key stands for now, with its arguments.
function actionFor({ key, target }) {
  const [button, card] = [buttonFor(key.toLowerCase()), currentCard()];
  const across = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const down = isSpotCheck() ? undefined : { ArrowUp: -1, ArrowDown: 1 }[key];
  const opens = (key === " " || key === "Enter") && !isSpotCheck() && !target.matches("button, a, input");
  if (key.toLowerCase() === "u") return ["undo"];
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
    if (key === "Enter" || key === "Escape") focusCurrent();
    return;
  }
  if (key === "/" && !state.enlarged && !isSpotCheck()) {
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
  const button = event.target.closest("[data-action]")?.dataset.action;
  if (button && isOwnClick(event, button)) perform("answer", /^\d/.test(button) ? Number(button) : button);
}

document.addEventListener("click", ({ detail }) => detail === 1 && (lastAnswer = {}), true);
byId("enlarged").onclick = byId("spot-card").onclick = onSingleCardClick;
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
  const { name, command } = audit.sheet[isWhole ? "whole" : "decisions"];
  const advice = command ? " Move it to the folder where you ran wsc fit, and run there:" : "";
  download(name, "text/csv", sheetText(isWhole), `Downloaded ${name}.${advice}`, command);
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
addEventListener("storage", ({ key }) => key === audit.storageKey && perform("follow"));
addEventListener("beforeunload", (event) => {
  if (state.atRisk) event.preventDefault();
});

history.scrollRestoration = "manual";
perform("start");
document.body.dataset.ready = "";
