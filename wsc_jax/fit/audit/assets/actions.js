// Everything that can happen in a review, by name. Each action changes the state, and draws nothing.

// Runs an action and draws the result. An action returns true to have the current card scrolled to.
function perform(name, ...values) {
  const isOwn = !["follow", "see"].includes(name);
  readWork();
  if (isOwn && !state.notice?.stays) state.notice = null;
  const reveals = actions[name](...values);
  if (isOwn) storeView();
  draw(reveals === true);
}

const actions = {
  start() {
    readView();
    const { kind } = state.view;
    if (kind === "conflicts" ? !state.rivals.size : !audit.sections[kind]) state.view.kind = audit.firstKind;
    takeOverFirstPage();
    relist();
    return state.position > 0;
  },

  // Another browser tab has changed the work, which `perform` has read.
  follow() {
    if (isSpotCheck() && !state.picking) relist();
  },

  see(rows) {
    for (const row of rows) state.seen.add(row);
  },

  // The place

  openList(kind, filters) {
    state.view.kind = kind;
    if (filters) setFilters({ ...NO_FILTERS, ...filters });
    relist();
    return Boolean(filters) || state.position > 0;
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
    const last = isSpotCheck() ? furthestToCheck() : state.listed.length - 1;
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
    if (button === "other") return actions.openPicker(row, true);
    const choice = choiceOf(row, button);
    if (choice === undefined && button !== "skip") return;
    const changes = choice === undefined ? [] : [[row, choice]];
    if (!isSpotCheck()) {
      change(changes);
      return moveTo(state.position + 1);
    }
    // Rows that were decided in a list are not asked again, and count once the check has passed them.
    const next = nextToCheck(state.position + 1);
    change(changes, Math.max(state.reached, next === state.listed.length ? next : state.position + 1));
    return moveTo(next);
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
    state.picking = { movesOn };
  },

  // Without a class, the reviewer has cancelled.
  pick(index) {
    const { movesOn } = state.picking;
    state.picking = false;
    if (index === undefined) return;
    state.recentClasses = [...new Set([index, ...state.recentClasses])].slice(0, MAX_RECENT);
    return movesOn ? actions.answer(index) : change([[currentRow(), choiceOfClass(currentRow(), index)]]);
  },

  decideSeen() {
    change(seenChanges());
  },

  startOver() {
    change([...state.decisions.keys()].map((row) => [row, null]), 0);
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
    if (state.reached === step.reached[1]) state.reached = step.reached[0];
    storeWork();
    notify(undoneText(step, own));
    const row = step.rows[0]?.[0] ?? audit.sections.spot[step.reached[1] - 1];
    if (isSpotCheck() || !state.listed.includes(row)) relist();
    const position = state.listed.indexOf(row);
    if (position >= 0) return moveTo(isSpotCheck() ? Math.min(position, furthestToCheck()) : position);
  },

  // Files

  // Adds others' decisions. Where they differ from the reviewer's own, those stay.
  merge({ decisions, reached = 0 }, source) {
    const outcome = (row, choice) => (choice === "unchecked" ? choiceOfClass(row, classOf(row, choice)) : choice);
    const fresh = decisions.filter(([row]) => !state.decisions.has(row));
    const differing = decisions
      .map(([row, theirs]) => [row, state.decisions.get(row), theirs])
      .filter(([row, own, theirs]) => own !== undefined && outcome(row, own) !== outcome(row, theirs));
    const lostBefore = lostGroups();
    change([...fresh, ...differing], Math.max(state.reached, reached));
    let text = `New decisions from ${source}: ${count(fresh.length)}.`;
    const offers = [];
    if (differing.length) {
      text += ` Yours were kept where it differs: ${count(differing.length)}.`;
      offers.push(["Look at them", "openList", "conflicts", {}], ["Use the loaded ones", "useLoaded"]);
    }
    notifyOfLoss(text, offers, lostBefore);
    if (isSpotCheck()) delete state.view.places.spot;
    if (isSpotCheck() || state.view.kind === "conflicts") relist();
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
  },

  tell(text) {
    state.notice = text && { text };
  },
};

function notify(text) {
  state.notice = { text };
}

function notifyOfLoss(text, offers, lostBefore) {
  const lost = lostGroups().filter((group) => !lostBefore.includes(group));
  if (lost.length) {
    text += ` Groups of twins of which no copy stays now: ${count(lost.length)}.`;
    const [row] = lost[0].rows;
    offers.push(["Show the twins", "showRow", twinOrder.has(row) ? "twins" : "all", row]);
  }
  state.notice = { text, offers, stays: offers.length > 0 };
}

function undoneText(step, own) {
  const others = step.rows.length - own.length;
  const kept = others ? ` Left as another tab has decided them since: ${count(others)}.` : "";
  if (!step.rows.length) return `Undone: the spot check is back at label ${count(state.reached + 1)}.`;
  const changed = own.filter(([, [before], [after]]) => before !== after);
  if (changed.length !== 1) return `Undone: ${count(changed.length)} decisions are as they were.${kept}`;
  const [[row, [before], [after]]] = changed;
  return `Undone: ${audit.files[row]} is ${choiceText(row, before)} again, not ${choiceText(row, after)}.${kept}`;
}

// Undefined if the card has no such button.
function choiceOf(row, button) {
  if (typeof button === "number") return choiceOfClass(row, button);
  if (button === "accept") return choiceOfClass(row, audit.offered[row]);
  if (button === "theirs") return state.rivals.get(row);
  if (button === "clear") return audit.given[row].length ? "clear" : "keep";
  return button === "skip" ? undefined : button;
}

// What the button under the cards would decide. It never vouches for an outlier, nor overwrites.
function seenChanges() {
  const { kind } = state.view;
  const choose = (row) => {
    if (kind === "conflicts") return state.rivals.get(row);
    if (!isOpen(row)) return undefined;
    if (kind === "outliers" || (kind === "twins" && isSpare(row))) return "exclude";
    return kind !== "twins" && hasOffer(row) && !outliers.has(row) ? audit.offered[row] : undefined;
  };
  return [...state.seen].map((row) => [row, choose(row)]).filter(isDecision);
}

function setEntry(row, [choice, rival]) {
  for (const [map, value] of [[state.decisions, choice], [state.rivals, rival]]) {
    if (value === null) map.delete(row);
    else map.set(row, value);
  }
}

// The one way to a decision. `changes` lists [row, choice or null, rival], and is undone as one step.
function change(changes, reached = state.reached) {
  const rows = changes
    .map(([row, choice, rival = null]) => [row, entryOf(row), [choice, rival]])
    .filter(([, before, after]) => `${before}` !== `${after}`);
  if (!rows.length && reached === state.reached) return;
  state.undoSteps = [...state.undoSteps.slice(1 - MAX_UNDO_STEPS), { rows, reached: [state.reached, reached] }];
  for (const [row, , after] of rows) setEntry(row, after);
  state.reached = reached;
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

// The first position from `from` on that the spot check has no answer for.
function nextToCheck(from) {
  const isAnswered = (row) => ![undefined, "unchecked"].includes(state.decisions.get(row));
  const found = state.listed.findIndex((row, position) => position >= from && !isAnswered(row));
  return found < 0 ? state.listed.length : found;
}

// If the lists have decided all that is left, one more answer lets the check count them.
function furthestToCheck() {
  const next = nextToCheck(state.reached);
  return next === state.listed.length ? state.reached : next;
}

function moveTo(position) {
  const start = pageStart();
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
  if (isSpotCheck()) {
    state.listed = rows;
    state.position = at < 0 || from >= state.reached ? furthestToCheck() : from;
    return;
  }
  state.listed = passingRows(state.view.kind);
  const earlier = new Set(rows.slice(0, from));
  const position = state.listed.findIndex((row) => !earlier.has(row));
  state.position = position >= 0 ? position : Math.max(state.listed.length - !place?.isPast, 0);
}
