// Everything that can happen in a review, by name. Each action changes the state, and draws nothing.
// It returns true to have the current card scrolled to.

import { audit, isBlank } from "./data.js";
import { count } from "./dom.js";
import { firstPageDecisions, firstPageWork, noteFirstPageTaken } from "./first_page.js";
import {
  NO_FILTERS, PAGE_SIZE, choiceOfClass, choiceText, classOf, currentRow, drawCounter, isDecision, isExcluded,
  isOneByOne, isReviewed, isTicked, neighboursOf, offeredOf, ordinary, pageStart, passingRows, placeName, rowsOf,
  seenChanges, spotGoal, state,
} from "./state.js";
import { readView, storeWork } from "./storage.js";

const MAX_UNDO_STEPS = 200;
const MAX_RECENT = 4;
const OTHER_WORK = ["reached", "sampled", "names"];

const entryOf = (row) => [state.decisions.get(row) ?? null, state.rivals.get(row) ?? null];
const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const lostGroups = () => audit.twinGroups.filter((group) => group.rows.every(isExcluded));

export const actions = {
  start() {
    readView();
    const { kind } = state.view;
    if (kind === "conflicts" ? !state.rivals.size : !audit.sections[kind]) state.view.kind = audit.firstKind;
    takeOverFirstPage();
    relist();
    return true;
  },

  // Another browser tab has changed the work, which `perform` has read.
  follow() {
    if (isOneByOne() && !state.picking) relist();
  },

  see(rows) {
    for (const row of rows) state.seen.add(row);
  },

  miss(row) {
    state.unseeable.add(row);
  },

  // The place

  openList(kind, filters) {
    state.view.kind = kind;
    if (filters) setFilters({ ...NO_FILTERS, ...filters });
    relist();
    return true;
  },

  filter(changes) {
    setFilters(changes);
    relist();
    return "undecided" in changes && state.position > 0;
  },

  showRow(kind, row) {
    actions.openList(kind, {});
    return moveTo(state.listed.indexOf(row));
  },

  select(row) {
    moveTo(state.listed.indexOf(row));
  },

  step(cards) {
    const last = drawCounter() ? furthestToCheck() : state.listed.length - 1;
    if (cards > 0 && state.position >= last) return true;
    const position = state.position + (currentRow() === undefined ? -1 : cards);
    return moveTo(position < 0 ? state.position : Math.min(position, last));
  },

  turnTo(page) {
    const last = Math.ceil(state.listed.length / PAGE_SIZE);
    return moveTo(Math.max(Math.min(Math.trunc(page) || 1, last) - 1, 0) * PAGE_SIZE);
  },

  enlarge(row) {
    actions.select(row);
    state.enlarged = true;
  },

  shrink() {
    state.enlarged = false;
    return true;
  },

  checkMore() {
    state.view.goal = spotGoal() + audit.draw.size;
    delete state.view.places.spot;
    relist();
  },

  // Decisions. `button` is the name of a card's button, or the index of a class.

  // A key, or a click on the one card that is shown. It decides the current card, and moves on.
  answer(button) {
    const row = currentRow();
    if (row === undefined) return notify("That was the last image of this list. Press ← to go back.");
    if (state.unseeable.has(row) && button !== "skip") return notify("An image that cannot be shown cannot be decided.");
    if (button === "other") return actions.openPicker(row, true);
    const choice = choiceOf(row, button);
    if (choice === undefined && button !== "skip") return;
    return decideCurrent(choice);
  },

  // Without a neighbour, all of them.
  tick(neighbour) {
    const rows = neighbour === undefined ? neighboursOf(currentRow()) : [neighbour];
    const ticked = !rows.some(isTicked);
    for (const row of rows) state.ticks.set(row, ticked);
  },

  // A click in the list. It stays on its card, and a second one takes the decision back.
  toggle(row, button) {
    if (button === "other") return actions.openPicker(row, false);
    actions.select(row);
    const choice = choiceOf(row, button);
    change([[row, choice === state.decisions.get(row) && !state.rivals.has(row) ? null : choice]]);
  },

  openPicker(row, movesOn) {
    actions.select(row);
    state.picking = { purpose: "label", movesOn };
  },

  // Without a class, the picker first asks which.
  rename(index) {
    if (state.names.length) state.picking = index === undefined ? { purpose: "class" } : { purpose: "name", index };
  },

  // `picked` is the index of a class, or a new name. Without it, the reviewer has cancelled.
  pick(picked) {
    const { purpose, movesOn, index: renamed } = state.picking;
    state.picking = false;
    if (picked === undefined) return;
    if (purpose === "class") return actions.rename(picked);
    const isNew = typeof picked === "string";
    if (purpose === "name") {
      const [before, after] = [state.names[renamed], isNew ? picked : state.names[picked]];
      change([], { names: state.names.map((name) => (name === before ? after : name)) });
      return notify(isNew ? `${before} is now called ${after}.` : `${before} is merged into ${after}.`);
    }
    const [index, names] = isNew ? [state.names.length, [...state.names, picked]] : [picked, state.names];
    const choice = isNew ? index : choiceOfClass(currentRow(), index);
    state.recentClasses = [...new Set([index, ...state.recentClasses])].slice(0, MAX_RECENT);
    return movesOn ? decideCurrent(choice, { names }) : change([[currentRow(), choice]], { names });
  },

  decideSeen() {
    change(seenChanges());
  },

  startOver() {
    change([...state.decisions.keys()].map((row) => [row, null]), { reached: 0, sampled: 0, names: audit.classes });
    state.view.goal = audit.draw.size;
    state.view.places = {};
    relist();
  },

  // Takes back this tab's last step, but not a row that another tab has decided since.
  undo() {
    const step = state.undoSteps.pop();
    if (!step) return notify("Nothing is left to undo in this tab.");
    const own = step.rows.filter(([row, , after]) => `${entryOf(row)}` === `${after}`);
    for (const [row, before] of own) setEntry(row, before);
    const { names } = state;
    for (const name of OTHER_WORK) if (step[name] && isSame(state[name], step[name][1])) state[name] = step[name][0];
    // A new class stays if another tab has used it since.
    if (![...state.decisions, ...state.rivals].every((one) => isDecision(one))) state.names = names;
    state.view.command = "";
    storeWork();
    notify(undoneText(step, own));
    const row = step.rows[0]?.[0] ?? state.listed[step[drawCounter()]?.[1] - 1];
    if (isOneByOne() || !state.listed.includes(row)) relist();
    const position = state.listed.indexOf(row);
    if (position >= 0) return moveTo(drawCounter() ? Math.min(position, furthestToCheck()) : position);
  },

  // Files

  // Adds others' decisions. Where they differ from the reviewer's own, those stay.
  merge({ decisions, reached = 0, sampled = 0, names = state.names }, source) {
    const outcome = (row, choice) => (classOf(row, choice) === undefined ? choice : choiceOfClass(row, classOf(row, choice)));
    const fresh = decisions.filter(([row]) => !state.decisions.has(row));
    const differing = decisions
      .map(([row, theirs]) => [row, state.decisions.get(row), theirs])
      .filter(([row, own, theirs]) => own !== undefined && outcome(row, own) !== outcome(row, theirs));
    const lostBefore = lostGroups();
    change([...fresh, ...differing], { reached: Math.max(state.reached, reached), sampled: Math.max(state.sampled, sampled), names });
    let text = `New decisions from ${source}: ${count(fresh.length)}.`;
    const offers = [];
    if (differing.length) {
      text += ` Yours were kept where it differs: ${count(differing.length)}.`;
      offers.push(["Look at them", "openList", "conflicts", {}], ["Use the loaded ones", "useLoaded"]);
    }
    notifyOfLoss(text, offers, lostBefore);
    if (isOneByOne()) delete state.view.places[placeName()];
    if (isOneByOne() || state.view.kind === "conflicts") relist();
  },

  useLoaded() {
    const [lostBefore, loaded] = [lostGroups(), [...state.rivals]];
    change(loaded);
    notifyOfLoss(`Loaded decisions that took the place of yours: ${count(loaded.length)}.`, [], lostBefore);
  },

  takeFirstPage(saved) {
    actions.merge({ decisions: firstPageDecisions(saved) }, "the earlier version of this page");
    if (!state.atRisk) noteFirstPageTaken(saved);
  },

  saved(text, command) {
    state.atRisk = false;
    if (text) state.notice = { text, command };
    if (command) state.view.command = command;
  },

  tell(text) {
    state.notice = text && { text };
  },
};

function notify(text) {
  state.notice = { text };
}

function takeOverFirstPage() {
  const work = firstPageWork();
  if (!work) return;
  if (work.isOwn && !state.decisions.size) return actions.takeFirstPage(work.saved);
  state.notice = {
    text:
      `An earlier version of this page saved ${count(work.length)} decisions for the same files and ` +
      "labels. They may belong to another run.",
    offers: [["Load them", "takeFirstPage", work.saved]],
    stays: true,
  };
}

function notifyOfLoss(text, offers, lostBefore) {
  const lost = lostGroups().filter((group) => !lostBefore.includes(group));
  if (lost.length) {
    text += ` Groups of twins of which no copy stays now: ${count(lost.length)}.`;
    const [row] = lost[0].rows;
    offers.push(["Show the twins", "showRow", audit.sections.twins?.includes(row) ? "twins" : "all", row]);
  }
  state.notice = { text, offers, stays: offers.length > 0 };
}

function undoneText(step, own) {
  const others = step.rows.length - own.length;
  const kept = others ? ` Left as another tab has decided them since: ${count(others)}.` : "";
  if (!step.rows.length) return step.names ? "Undone: the classes are as they were." : "Undone: the draw is back where it was.";
  const changed = own.filter(([, [before], [after]]) => before !== after);
  if (changed.length !== 1) return `Undone: ${count(changed.length)} decisions are as they were.${kept}`;
  const [[row, [before], [after]]] = changed;
  return `Undone: ${audit.files[row]} is ${choiceText(row, before)} again, not ${choiceText(row, after)}.${kept}`;
}

// Undefined if the card has no such button.
function choiceOf(row, button) {
  if (typeof button === "number") return choiceOfClass(row, button);
  if (button === "accept") return offeredOf(row) === undefined ? undefined : choiceOfClass(row, offeredOf(row));
  if (button === "theirs") return state.rivals.get(row);
  if (button === "mine") return state.decisions.get(row);
  if (button === "clear") return isBlank(row) ? "keep" : "clear";
  return button === "skip" ? undefined : button;
}

// Decides the current card, unless `choice` is undefined, and moves on.
function decideCurrent(choice, work = {}) {
  const row = currentRow();
  const changes = choice === undefined ? [] : [[row, choice]];
  if (state.view.kind === "ask" && changes.length) {
    const label = (other) => (typeof choice === "number" && isTicked(other) ? ordinary(choice) : null);
    changes.push(...neighboursOf(row).map((other) => [other, label(other)]));
  }
  // Rows that were decided in a list are not asked again, and count once a draw has passed them.
  const next = isOneByOne() ? nextToCheck(state.position + 1) : state.position + 1;
  const counter = drawCounter();
  if (counter) work[counter] = Math.max(state[counter], next === state.listed.length ? next : state.position + 1);
  change(changes, work);
  return moveTo(next);
}

function setEntry(row, [choice, rival]) {
  for (const [map, value] of [[state.decisions, choice], [state.rivals, rival]]) {
    if (value === null) map.delete(row);
    else map.set(row, value);
  }
}

// The one way to a decision. `changes` lists [row, choice or null, rival], and `work` has new values
// of the other work. It is all undone as one step.
function change(changes, work = {}) {
  const rows = changes
    .map(([row, choice, rival = null]) => [row, entryOf(row), [choice, rival]])
    .filter(([, before, after]) => `${before}` !== `${after}`);
  const others = Object.keys(work).filter((name) => !isSame(state[name], work[name]));
  if (!rows.length && !others.length) return;
  const step = { rows, ...Object.fromEntries(others.map((name) => [name, [state[name], work[name]]])) };
  state.undoSteps = [...state.undoSteps.slice(1 - MAX_UNDO_STEPS), step];
  for (const [row, , after] of rows) setEntry(row, after);
  for (const name of others) state[name] = work[name];
  state.view.command = "";
  storeWork();
}

// Other classes or another search begin at the top. The place in the whole list waits meanwhile.
function setFilters(changes) {
  const { view } = state;
  if (["given", "suggested", "search"].some((name) => name in changes && changes[name] !== view[name])) {
    for (const name of Object.keys(view.places)) if (name.endsWith(" filtered")) delete view.places[name];
  }
  Object.assign(view, changes);
}

// The first position from `from` on that has no answer.
function nextToCheck(from) {
  const found = state.listed.findIndex((row, position) => position >= from && !isReviewed(row));
  return found < 0 ? state.listed.length : found;
}

// If the lists have decided all that is left, one more answer lets a draw count them.
function furthestToCheck() {
  const reached = state[drawCounter()];
  const next = nextToCheck(reached);
  return next === state.listed.length ? reached : next;
}

function moveTo(position) {
  const start = pageStart();
  if (position !== state.position) state.ticks.clear();
  state.position = position;
  if (pageStart() !== start) state.seen.clear();
  const isPast = position === state.listed.length;
  state.view.places[placeName()] = { row: state.listed[position - isPast], isPast };
  return true;
}

// Applies the filters afresh. If they hide the card that was current, the next one takes its place.
function relist() {
  const rows = rowsOf(state.view.kind);
  const place = state.view.places[placeName()];
  const at = rows.indexOf(place?.row);
  const from = at < 0 ? 0 : at + Boolean(place.isPast);
  state.seen.clear();
  if (isOneByOne()) {
    state.listed = rows;
    if (drawCounter()) state.position = at < 0 || from >= state[drawCounter()] ? furthestToCheck() : from;
    else state.position = at < 0 ? nextToCheck(0) : from;
    return;
  }
  state.listed = passingRows(state.view.kind);
  const earlier = new Set(rows.slice(0, from));
  const position = state.listed.findIndex((row) => !earlier.has(row));
  state.position = position >= 0 ? position : Math.max(state.listed.length - !place?.isPast, 0);
}
