// The page as the state says it should look. Nothing here changes the state.

const KINDS = {
  spot: { title: "Spot check" },
  suspect: { title: "Suspect labels", note: "The likeliest to be wrong come first." },
  outliers: { title: "Outliers", note: "The strangest come first.", bulk: "Exclude the # undecided" },
  twins: { title: "Twins", note: "Copies of one picture stand together.", bulk: "Exclude the # spare copies" },
  ambiguous: { title: "Ambiguous", note: "Given several classes; the hardest come first." },
  blank: { title: "Blank", note: "Given no class; the hardest come first." },
  all: { title: "All images", note: "The most suspect come first." },
  conflicts: { title: "Conflicts", note: "A loaded file decides these otherwise.", bulk: "Use the # loaded decisions" },
};
const ENOUGH_ANSWERS = 30; // of the spot check, to lead with its rate and to calibrate the cards
const NEXT_SUSPECTS = 100;
const MAX_CLASS_BUTTONS = 9; // one for each digit
const SETTLE_MS = 150; // A card that was only scrolled past has not been seen.
const viewer = byId("viewer");

const share = (rate) => `${(100 * rate).toFixed(1)}%`;
const logOdds = Float64Array.from(audit.logOdds, (value) => value / audit.logOddsScale);
const isCounted = (row) => audit.given[row].length > 0 && !excludedEarlier.has(row);
const countedRows = [...audit.files.keys()].filter(isCounted);
const drawableRows = countedRows.filter((row) => !checkedEarlier.has(row));
const askedAbout = new Set(["suspect", "outliers", "ambiguous", "blank"].flatMap((kind) => audit.sections[kind] ?? []));
const askedAsTwins = audit.sections.twins?.filter((row) => !askedAbout.has(row) && !isSettled(row)) ?? [];
const headlineBefore = [...byId("wrong-labels").childNodes];

let drawnWork; // what `drawWork` last drew
let checked = null; // the spot check's result

// `reveals` scrolls to the current card.
function draw(reveals) {
  const work = state.canStore ? lastStored : {};
  if (work !== drawnWork) drawWork();
  drawnWork = work;
  drawBar();
  byId("spot").hidden = !isSpotCheck();
  byId("list").hidden = isSpotCheck();
  if (isSpotCheck()) drawSpotCheck();
  else drawList();
  drawViewer();
  drawPicker();
  if (!isSpotCheck()) {
    const trusted = checked?.answered >= ENOUGH_ANSWERS ? checked : null;
    for (const card of all("#cards .card, #enlarged .card")) drawCard(card, trusted);
  }
  if (reveals && !state.enlarged) reveal();
  if (document.activeElement.matches("body, .card, dialog:not([open]), dialog:not([open]) *")) focusCurrent();
  watchSightings();
}

// The counts and the rate, which take a pass over all the images.
function drawWork() {
  const chances = drawChances(audit.draw, state.reached);
  checked = checkedRate({
    logOdds,
    labels: countedRows.length,
    open: drawableRows,
    drawn: new Map(chances.map((chance, at) => [audit.sections.spot[at], chance])),
    wrong: new Map([...state.decisions.keys()].filter(isCounted).map((row) => [row, wasWrong(row)])),
  });
  const rows = [...state.decisions.keys()];
  const waiting = [...askedAbout].filter(isOpen).length + askedAsTwins.filter((row) => !isDone(row, "twins")).length;
  const staying = askedAsTwins.filter((row) => isOpen(row) && isDone(row, "twins")).length;
  const [done, excluded] = [rows.length + staying, rows.filter(isExcluded).length];
  const parts = [`${count(done)} of ${count(done + waiting)} decided`, `${count(rows.filter(changesLabel).length)} changed`];
  byId("progress").textContent = [...parts, ...(excluded ? [`${count(excluded)} excluded`] : [])].join(" · ");
  for (const tab of byId("kinds").children) {
    const kind = tab.value;
    if (kind === "spot" || kind === "conflicts") continue;
    const decided = kind === "all" ? rows.length : rowsOf(kind).filter((row) => isDone(row, kind)).length;
    drawTabCount(tab, decided, rowsOf(kind).length);
  }
  const known = checked && (checked.answered >= ENOUGH_ANSWERS || state.reached === drawableRows.length);
  byId("wrong-labels").replaceChildren(
    ...(known
      ? [element("b", {}, share(checked.rate)), `${checked.interval.map(share).join(" to ")}, by your check of ${count(checked.answered)}`]
      : headlineBefore),
  );
}

function drawTabCount(tab, done, total) {
  setText(tab.lastChild, `${done ? `${count(done)} / ` : ""}${count(total)}`);
}

let drawnNotice;

function drawBar() {
  byId("undo").disabled = !state.undoSteps.length;
  byId("reset").disabled = byId("download-decisions").disabled = !state.decisions.size && !state.reached;
  for (const warning of all(".unsaved")) warning.hidden = state.canStore;
  for (const tab of byId("kinds").children) {
    tab.setAttribute("aria-pressed", tab.value === state.view.kind);
    if (tab.value === "spot") drawTabCount(tab, state.reached, rowsOf("spot").length);
    if (tab.value === "conflicts") {
      drawTabCount(tab, 0, state.rivals.size);
      tab.hidden = !state.rivals.size && state.view.kind !== "conflicts";
    }
  }
  // An open dialog hides all that is not in it.
  const [notice, home] = [byId("notice"), state.enlarged ? byId("viewer-notice") : document.querySelector(".bar")];
  if (notice.parentElement !== home) home.append(notice);
  if (state.notice === drawnNotice) return;
  drawnNotice = state.notice;
  const { text = "", command, offers = [] } = state.notice || {};
  notice.hidden = !text;
  notice.firstElementChild.replaceChildren(text, ...(command ? [element("code", {}, command)] : []));
  byId("notice-offers").replaceChildren(...offers.map(([label], value) => element("button", { value }, label)));
}

// Fills `parent` afresh only if `key` has changed, so that pictures do not flicker.
function fillOnce(parent, key, children) {
  if (parent.dataset.key === `${key}`) return;
  parent.dataset.key = key;
  parent.replaceChildren(...children());
}

function drawList() {
  const { view, listed } = state;
  for (const id of ["given", "suggested", "search"]) if (byId(id).value !== view[id]) byId(id).value = view[id];
  byId("undecided").checked = view.undecided;
  byId("unfilter").hidden = !isFiltered(view) && !view.undecided;
  if (byId("elsewhere").listed !== listed) {
    const everywhere = view.search && view.kind !== "all" ? passingRows("all").length : 0;
    Object.assign(byId("elsewhere"), { listed, hidden: everywhere <= listed.length, textContent: `${count(everywhere)} among all images` });
  }
  setText(byId("kind-note"), KINDS[view.kind].note);
  byId("theirs-key").hidden = view.kind !== "conflicts";

  const rows = listed.slice(pageStart(), pageStart() + PAGE_SIZE);
  const empty = isFiltered(view) ? "No image passes these filters." : "Nothing is left to decide here.";
  fillOnce(byId("cards"), [empty, view.kind, rows, rows.map((row) => view.kind === "conflicts" || state.rivals.has(row))], () =>
    rows.length ? rows.map((row) => makeCard(row)) : [element("p", { className: "note" }, empty)],
  );
  const pages = Math.max(Math.ceil(listed.length / PAGE_SIZE), 1);
  if (document.activeElement !== byId("page")) Object.assign(byId("page"), { max: pages, value: pageStart() / PAGE_SIZE + 1 });
  setText(byId("extent"), `of ${count(pages)} · ${count(listed.length)} images`);
  byId("previous").disabled = pageStart() === 0;
  byId("next").disabled = pageStart() + PAGE_SIZE >= listed.length;
  byId("list-end").hidden = !listed.length || currentRow() !== undefined;
  const waiting = seenChanges().length;
  const bulk = KINDS[view.kind].bulk ?? "Accept the # suggestions";
  setText(byId("decide-seen"), `${bulk.replace("#", waiting)} you have seen`);
  byId("decide-seen").disabled = waiting === 0;
}

function drawViewer() {
  const row = state.enlarged ? currentRow() : undefined;
  fillOnce(byId("enlarged"), [row], () => (row === undefined ? [] : [makeCard(row, true)]));
  fillOnce(byId("comparisons"), [row], () => (row === undefined ? [] : comparisonsOf(row)));
  byId("viewer-end").hidden = row !== undefined;
  const place = Math.min(state.position + 1, state.listed.length);
  setText(byId("viewer-place"), `${count(place)} of ${count(state.listed.length)}`);
  if (state.enlarged && !viewer.open) {
    viewer.showModal();
    focusCurrent();
  } else if (!state.enlarged && viewer.open) viewer.close();
}

// The spot check shows the given label and nothing that the model thinks.
function drawSpotCheck() {
  const [row, card] = [currentRow(), byId("spot-card")];
  const goal = state.listed.length;
  setText(byId("spot-title"), `Check ${count(goal)} labels, and know how many are wrong`);
  card.hidden = row === undefined;
  byId("spot-end").hidden = row !== undefined;
  byId("spot-more").hidden = goal === audit.sections.spot.length;
  setText(byId("spot-more"), `Check ${Math.min(audit.draw.size, audit.sections.spot.length - goal)} more`);
  byId("spot-back").disabled = state.position === 0;
  if (row !== undefined) {
    card.dataset.row = row;
    fillOnce(card.querySelector(".picture"), row, () => [pictureOf(row, true)]);
    fillOnce(byId("spot-examples"), row, () =>
      audit.pictured.length ? [examplesOf(row, audit.given[row][0], "Others labeled")] : [],
    );
    setText(card.querySelector(".file"), audit.files[row]);
    setText(byId("spot-place"), `Label ${count(state.position + 1)} of ${count(goal)}`);
    setText(byId("spot-label"), givenText(row));
    const choice = state.decisions.get(row);
    for (const button of all("[data-action]", card)) {
      const { action } = button.dataset;
      const isPressed = action === "other" ? typeof choice === "number" : action === `${choice}`;
      button.setAttribute("aria-pressed", isPressed);
      button.disabled = isOnlyGiven(row, Number(action));
      if (action === "other") setText(button.lastChild, isPressed ? audit.classes[choice] : "Choose its class…");
    }
  }
  drawSpotResult(goal);
}

function drawSpotResult(goal) {
  Object.assign(byId("spot-progress"), { max: goal, value: state.reached });
  byId("spot-waiting").hidden = Boolean(checked);
  byId("spot-result").hidden = !checked;
  const skipped = checked?.skipped ?? state.reached;
  byId("spot-skipped").hidden = !skipped;
  setText(byId("spot-skipped").firstElementChild, count(skipped));
  if (!checked) return;
  const { rate, interval, labels, found } = checked;
  setText(byId("spot-rate"), share(rate));
  setText(byId("spot-interval"), interval.map(share).join(" to "));
  const end = [0.1, 0.25, 0.5, 1].find((most) => interval[1] <= most);
  const at = (value) => `${(100 * value) / end}%`;
  byId("spot-scale").style.cssText = `--low: ${at(interval[0])}; --high: ${at(interval[1])}; --rate: ${at(rate)}`;
  byId("spot-scale").dataset.end = `${100 * end}%`;
  byId("spot-outlook").hidden = state.reached < goal && checked.answered < ENOUGH_ANSWERS;
  if (byId("spot-outlook").hidden) return;
  const [left, least, most] = [rate, ...interval].map((value) => Math.max(value * labels - found, 0));
  const next = audit.sections.all.filter((row) => isOpen(row) && isCounted(row)).slice(0, NEXT_SUSPECTS);
  const finds = Math.min(sum(next, (row) => calibrated(checked, logOdds[row])), left);
  const [about, low, high, hits] = [left, least, most, finds].map((value) => count(Math.round(value)));
  setText(byId("spot-left"), `You have found ${count(found)}. About ${about} are left (${low} to ${high}).`);
  setText(byId("spot-next"), next.length ? `The next ${count(next.length)} suspects would find about ${hits}.` : "");
}

// What is on the screen

function currentCard() {
  if (currentRow() === undefined) return null;
  if (state.enlarged) return byId("enlarged").firstElementChild;
  return isSpotCheck() ? byId("spot-card") : byId("cards").querySelector(".current");
}

// Only for screen readers and the Tab key. No action asks where the focus is.
function focusCurrent() {
  if (state.picking) return;
  const target = currentCard() ?? (state.enlarged ? viewer : null);
  if (target) target.focus({ preventScroll: true });
  else document.activeElement.blur();
}

// The part of the window that neither the bar nor the pager covers.
function clearBand() {
  const covers = [document.querySelector(".bar"), byId("notice")].map((one) => one.getBoundingClientRect().bottom);
  const pager = isSpotCheck() ? innerHeight : byId("list-pager").getBoundingClientRect().top;
  return { top: Math.max(...covers, 0), bottom: Math.min(pager, innerHeight) };
}

function isInView(card) {
  const [{ top, bottom }, band] = [card.querySelector(".picture").getBoundingClientRect(), clearBand()];
  return (top + bottom) / 2 > band.top && (top + bottom) / 2 < band.bottom;
}

// If the card is too tall for the window, its top is shown.
function reveal() {
  const card = currentCard() ?? (isSpotCheck() ? byId("spot-end") : byId("cards").lastElementChild);
  const { top, bottom } = card.getBoundingClientRect();
  const pager = !isSpotCheck() && getComputedStyle(byId("list-pager")).position === "sticky";
  const floor = innerHeight - (pager ? byId("list-pager").offsetHeight : 0);
  scrollBy(0, Math.min(Math.max(bottom + 8 - floor, 0), top - 8 - clearBand().top));
}

const shownParts = new WeakSet();
let sightingTimer;

// A card has been seen once all of its picture, its label and its suggestion have been in view.
function noteSightings() {
  if (isSpotCheck() || state.enlarged || state.picking || document.hidden) return;
  const band = clearBand();
  const wasShown = (part) => {
    const { top, bottom } = part.getBoundingClientRect();
    if (top >= band.top - 1 && bottom <= band.bottom + 1) shownParts.add(part);
    return shownParts.has(part);
  };
  const rows = all("#cards .card")
    .filter((card) => !state.seen.has(rowOf(card)) && card.querySelector("img")?.naturalWidth)
    .filter((card) => all(".picture, :scope > button", card).map(wasShown).every(Boolean))
    .map(rowOf);
  if (rows.length) perform("see", rows);
}

function watchSightings() {
  clearTimeout(sightingTimer);
  sightingTimer = setTimeout(noteSightings, SETTLE_MS);
}

for (const [value, { title }] of Object.entries(KINDS)) {
  if (value in audit.sections || value === "conflicts") {
    byId("kinds").append(element("button", { value }, title, element("span")));
  }
}
if (audit.classes.length <= MAX_CLASS_BUTTONS) {
  const buttons = audit.classes.map((name, index) => {
    const button = element("button", { tabIndex: -1 }, element("kbd", {}, index + 1), element("span", {}, name));
    button.dataset.action = index;
    return button;
  });
  byId("spot-classes").replaceChildren(...buttons);
}
