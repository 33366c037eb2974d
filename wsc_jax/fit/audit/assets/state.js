// The one state of a review, what follows from it, and how it is stored. Only actions.js changes it.

const PAGE_SIZE = 48;
const MAX_UNDO_STEPS = 200;
const NO_FILTERS = { given: "", suggested: "", search: "", undecided: false };
// A choice is the index of a class or one of these. "unchecked" takes the likeliest class without
// saying that a person has looked at it.
const NAMED_CHOICES = ["keep", "clear", "exclude", "unchecked"];

const state = {
  // The work, which every browser tab of this audit shares.
  decisions: new Map(), // row -> choice
  rivals: new Map(), // row -> a loaded choice that differs, until the row is decided again
  reached: 0, // how many of the drawn rows the spot check has asked about
  // This browser tab's own. The first two outlive a reload.
  undoSteps: [], // each {rows: [[row, before, after]], reached: [before, after]}
  view: { kind: audit.firstKind, ...NO_FILTERS, places: {}, goal: audit.draw.size },
  listed: [], // the rows that passed the filters; a decision takes no card from under the pointer
  position: 0, // of the current card in `listed`; its length once the last card is done
  seen: new Set(), // the rows of this page whose picture and choices have been on the screen
  enlarged: false,
  picking: false,
  recentClasses: [],
  notice: null, // {text, command, offers: [[button text, action, ...arguments]], stays}
  canStore: true,
  atRisk: false, // whether closing the page would lose a decision
};

// Decisions

const isIndex = (number, list) => Number.isInteger(number) && number >= 0 && number < list.length;
const isChoice = (choice) => NAMED_CHOICES.includes(choice) || isIndex(choice, audit.classes);
const isDecision = ([row, choice]) => isIndex(row, audit.files) && isChoice(choice);
// Choosing the class that was given is keeping it.
const choiceOfClass = (row, index) => (isOnlyGiven(row, index) ? "keep" : index);
const entryOf = (row) => [state.decisions.get(row) ?? null, state.rivals.get(row) ?? null];

// The class that a choice gives to an image, if it gives one.
function classOf(row, choice = state.decisions.get(row)) {
  if (choice === "unchecked") return audit.firstPage.suggested[row] ?? audit.offered[row];
  return typeof choice === "number" ? choice : undefined;
}

function choiceText(row, choice) {
  if (choice === "keep") return givenText(row) || "no label";
  return audit.classes[classOf(row, choice)] ?? { clear: "cleared", exclude: "excluded" }[choice] ?? "undecided";
}

const isVouched = (choice) => choice !== undefined && choice !== "exclude" && choice !== "unchecked";

function isExcluded(row) {
  return state.decisions.has(row) ? state.decisions.get(row) === "exclude" : excludedEarlier.has(row);
}

function hasLabel(row) {
  return state.decisions.get(row) !== "clear" && (classOf(row) !== undefined || audit.given[row].length > 0);
}

function changesLabel(row) {
  if (state.decisions.get(row) === "clear") return audit.given[row].length > 0;
  return classOf(row) !== undefined && !isOnlyGiven(row, classOf(row));
}

const isOpen = (row) => !state.decisions.has(row) && !isSettled(row);

// 1 or 0 where the reviewer has said whether the given label is wrong, and NaN elsewhere.
function wasWrong(row) {
  const choice = state.decisions.get(row);
  if (choice === "keep") return 0;
  return typeof choice === "number" ? Number(!audit.given[row].includes(choice)) : NaN;
}

// Twins

const twinOrder = new Map(audit.sections.twins?.map((row, position) => [row, position]));

// The copy that stays: one with a label, and before all one that a person has vouched for.
function keeperOf(group) {
  const worth = (row) => 2 * hasLabel(row) + (isVouched(state.decisions.get(row)) || checkedEarlier.has(row));
  const left = group.rows.filter((row) => !isExcluded(row));
  return left.sort((a, b) => worth(b) - worth(a) || twinOrder.get(a) - twinOrder.get(b))[0];
}

const isSpare = (row) => isOpen(row) && row !== keeperOf(twinGroupOf.get(row));
const lostGroups = () => audit.twinGroups.filter((group) => group.rows.every(isExcluded));

// The copy that stays needs no decision once the spare ones have theirs.
function isDone(row, kind) {
  return !isOpen(row) || (kind === "twins" && !twinGroupOf.get(row).rows.some(isSpare));
}

// The list and the place

const isSpotCheck = () => state.view.kind === "spot";
const currentRow = () => state.listed[state.position];
const isFiltered = ({ given, suggested, search }) => Boolean(given || suggested || search.trim());
const placeName = () => state.view.kind + (isFiltered(state.view) && !isSpotCheck() ? " filtered" : "");
const spotGoal = () => Math.max(state.view.goal, Math.ceil(state.reached / audit.draw.size) * audit.draw.size);

function pageStart() {
  const position = Math.max(Math.min(state.position, state.listed.length - 1), 0);
  return position - (position % PAGE_SIZE);
}

function rowsOf(kind) {
  if (kind === "conflicts") return [...state.rivals.keys()];
  return kind === "spot" ? audit.sections.spot.slice(0, spotGoal()) : audit.sections[kind];
}

let plainFiles;

function passingRows(kind) {
  const { given, suggested, search, undecided } = state.view;
  const words = plain(search).replaceAll("\\", "/").split(/\s+/).filter(Boolean);
  if (words.length) plainFiles ??= audit.files.map(plain);
  const passing = rowsOf(kind).filter(
    (row) =>
      (!given || audit.given[row].includes(Number(given))) &&
      (!suggested || audit.offered[row] === Number(suggested)) &&
      !(given && suggested && excludedEarlier.has(row)) && // as in the confusion matrix
      !(undecided && kind !== "conflicts" && isDone(row, kind)) &&
      words.every((word) => plainFiles[row].includes(word)),
  );
  if (kind !== "twins") return passing;
  // A group of twins is judged together, so one member that passes brings the others.
  const groups = new Set(passing.map((row) => twinGroupOf.get(row)));
  return audit.sections.twins.filter((row) => groups.has(twinGroupOf.get(row)));
}

// Storage

const VIEW_KEY = `${audit.storageKey}-place`;
const UNDO_KEY = `${audit.storageKey}-undo`;

// `where` names the storage, since even asking for it throws in a browser that forbids it.
function storedText(key, where = "localStorage") {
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

const readStored = (key, where) => parsed(storedText(key, where));

function store(key, value, where = "localStorage") {
  try {
    window[where].setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

let lastStored = null; // the work as this tab last read or wrote it

// Takes over what other tabs have changed since then, and nothing else.
function readWork() {
  const text = storedText(audit.storageKey);
  if (text === lastStored) return;
  const [before, now] = [lastStored, text].map((one) => parsed(one) ?? {});
  for (const name of ["decisions", "rivals"]) {
    const [was, is] = [before, now].map((work) => new Map(work[name]?.filter(isDecision)));
    for (const row of was.keys()) if (!is.has(row)) state[name].delete(row);
    for (const [row, choice] of is) if (was.get(row) !== choice) state[name].set(row, choice);
  }
  if (now.reached !== before.reached) state.reached = Math.min(now.reached ?? 0, audit.draw.weights.length);
  lastStored = text;
}

function storeWork() {
  const work = { decisions: [...state.decisions], rivals: [...state.rivals], reached: state.reached };
  state.canStore = store(audit.storageKey, work);
  state.atRisk = !state.canStore;
  if (state.canStore) lastStored = JSON.stringify(work);
  [state.undoSteps, state.undoSteps.slice(-1), []].some((steps) => store(UNDO_KEY, steps, "sessionStorage"));
}

// A reload returns to this tab's own place, and a new tab to the latest of any.
function readView() {
  const { row, ...view } = readStored(VIEW_KEY, "sessionStorage") ?? readStored(VIEW_KEY) ?? {};
  Object.assign(state.view, view);
  if (row !== undefined) state.view.places[placeName()] = { row }; // as format 2's page stored it
  state.undoSteps = readStored(UNDO_KEY, "sessionStorage") ?? [];
}

function storeView() {
  store(VIEW_KEY, state.view, "sessionStorage");
  if (!store(VIEW_KEY, state.view)) state.canStore = false;
}
