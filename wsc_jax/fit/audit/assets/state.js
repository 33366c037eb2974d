// The one state of a review, and what follows from it. Only actions.js and storage.js change it.

import { audit, checkedEarlier, chosenEarlier, excludedEarlier, isBlank, isSettled, lookAlikesOf, outliers, twinGroupOf } from "./data.js";
import { plain } from "./dom.js";

export const PAGE_SIZE = 48;
export const NO_FILTERS = { given: "", suggested: "", search: "", undecided: false };
const MAX_DIGIT = 9;

export const state = {
  // The work, which every browser tab of this audit shares.
  decisions: new Map(), // row -> choice
  rivals: new Map(), // row -> a loaded choice that differs, until the row is decided again
  reached: 0, // how many of the drawn labels the spot check has asked about
  sampled: 0, // the same of the random draw of blank images
  names: audit.classes, // by index, with new classes last. Classes of one name are merged.
  // This browser tab's own. The first two outlive a reload.
  undoSteps: [], // each {rows: [[row, before, after]]}, with [before, after] of the other work
  view: { kind: audit.firstKind, ...NO_FILTERS, places: {}, goal: audit.draw.size, command: "" },
  revision: 0, // rises whenever the work changes
  listed: [], // the rows that passed the filters; a decision takes no card from under the pointer
  position: 0, // of the current card in `listed`; its length once the last card is done
  seen: new Set(), // the rows of this page whose picture and choices have been on the screen
  unseeable: new Set(), // the rows whose picture could not be shown
  ticks: new Map(), // neighbour -> whether it is ticked, where the reviewer has changed that
  enlarged: false,
  picking: false, // or {purpose: "label", movesOn}, {purpose: "class"}, {purpose: "name", index}
  recentClasses: [],
  notice: null, // {text, command, offers: [[button text, action, ...arguments]], stays}
  canStore: true,
  atRisk: false, // whether closing the page would lose a decision
};

// Classes

let merging = {};

// The index that stands for a class, and for all that were merged with it.
export function merged(index) {
  if (merging.names !== state.names) {
    const first = new Map(state.names.map((name, at) => [name, at]).reverse());
    merging = { names: state.names, into: state.names.map((name) => first.get(name)) };
  }
  return merging.into[index];
}

export const liveClasses = () => [...state.names.keys()].filter((index) => merged(index) === index);
export const digitClasses = () => (audit.classes.length <= MAX_DIGIT ? liveClasses().slice(0, MAX_DIGIT) : []);
// The next fit takes names that differ only in case for one class.
export const classNamed = (name, names = state.names) =>
  names.includes(name) ? names.indexOf(name) : names.findIndex((own) => own.toLowerCase() === name.toLowerCase());
export const givenOf = (row) => (audit.given[row].length > 1 ? [...new Set(audit.given[row].map(merged))] : audit.given[row].map(merged));
export const givenText = (row) => givenOf(row).map((index) => state.names[index]).join(" | ");
export const isOnlyGiven = (row, index) => !isBlank(row) && audit.given[row].every((own) => merged(own) === merged(index));
// Undefined if there is no model.
export const offeredOf = (row) => merged(audit.offered[row]);
export const hasOffer = (row) => offeredOf(row) !== undefined && !isOnlyGiven(row, offeredOf(row));

// Decisions. A choice is the index of a class, an `ordinary` label, or one of these.
// "none" says that no class fits, and "unchecked" is the ordinary label that the model suggests.

export const NAMED_CHOICES = ["keep", "clear", "exclude", "none", "unchecked"];

// A label that does not say that a person has checked it.
export const ordinary = (index) => `unchecked ${index}`;
export const isOrdinary = (choice) => typeof choice === "string" && choice.startsWith("unchecked");
const indexIn = (choice) => (typeof choice === "string" && /^unchecked \d+$/.test(choice) ? Number(choice.split(" ")[1]) : choice);

export const isIndex = (number, list) => Number.isInteger(number) && number >= 0 && number < list.length;
export const isDecision = ([row, choice], names = state.names) =>
  isIndex(row, audit.files) && (NAMED_CHOICES.includes(choice) || isIndex(indexIn(choice), names));
// Choosing the class that was given is keeping it.
export const choiceOfClass = (row, index) => (isOnlyGiven(row, index) ? "keep" : index);

// The class that a choice gives to an image, if it gives one.
export function classOf(row, choice = state.decisions.get(row)) {
  const index = choice === "unchecked" ? (audit.firstPage.suggested[row] ?? audit.offered[row]) : indexIn(choice);
  return typeof index === "number" ? merged(index) : undefined;
}

export function choiceText(row, choice) {
  if (choice === "keep") return givenText(row) || "no label";
  return state.names[classOf(row, choice)] ?? { clear: "cleared", exclude: "excluded", none: "of no class" }[choice] ?? "undecided";
}

export const isReviewed = (row) => state.decisions.has(row) && !isOrdinary(state.decisions.get(row));
export const isOpen = (row) => !state.decisions.has(row) && !isSettled(row);

export function isExcluded(row) {
  return state.decisions.has(row) ? ["exclude", "none"].includes(state.decisions.get(row)) : excludedEarlier.has(row);
}

export const isChecked = (row) => (isReviewed(row) && !isExcluded(row)) || checkedEarlier.has(row);
export const hasLabel = (row) => state.decisions.get(row) !== "clear" && (classOf(row) !== undefined || !isBlank(row));

export function changesLabel(row) {
  if (state.decisions.get(row) === "clear") return !isBlank(row);
  return classOf(row) !== undefined && !isOnlyGiven(row, classOf(row));
}

// 1 or 0 where the reviewer has said whether the given label is wrong, and NaN elsewhere.
export function wasWrong(row) {
  const choice = state.decisions.get(row);
  if (typeof choice === "number") return Number(!givenOf(row).includes(merged(choice)));
  return { keep: 0, none: 1 }[choice] ?? NaN;
}

// The blank images that were labeled because the random draw came to them.
export const sampledRows = () => (audit.sections.random ?? []).slice(0, state.sampled).filter(isReviewed);
export const isChosen = (row) => chosenEarlier.has(row) || (isBlank(row) && hasLabel(row) && !sampledRows().includes(row));

// The neighbours that an answer about `row` may label: undecided ones, and those that took its class.
export function neighboursOf(row) {
  const isOwn = (other) => isReviewed(row) && isOrdinary(state.decisions.get(other)) && classOf(other) === classOf(row);
  return (audit.neighbours[row] ?? []).filter((other) => !state.decisions.has(other) || isOwn(other));
}

export function isTicked(neighbour) {
  const atFirst = state.decisions.has(neighbour) || !isReviewed(currentRow());
  return !state.unseeable.has(neighbour) && (state.ticks.get(neighbour) ?? atFirst);
}

// Twins

const twinOrder = new Map(audit.sections.twins?.map((row, position) => [row, position]));

// The copy that stays: one with a label, then one that a person has vouched for, then the best picture.
export function keeperOf(group) {
  const worth = (row) => 2 * hasLabel(row) + isChecked(row);
  const left = group.rows.filter((row) => !isExcluded(row));
  return left.sort((a, b) => worth(b) - worth(a) || twinOrder.get(a) - twinOrder.get(b))[0];
}

export const isSpare = (row) => isOpen(row) && row !== keeperOf(twinGroupOf.get(row));

// The copy that stays needs no decision once the spare ones have theirs.
export function isDone(row, kind) {
  return !isOpen(row) || (kind === "twins" && !twinGroupOf.get(row).rows.some(isSpare));
}

// The list and the place

// These tabs show one image at a time. The others are lists.
export const isOneByOne = () => ["spot", "ask", "random"].includes(state.view.kind);
// For a draw, the part of the work that says how far it has got.
export const drawCounter = () => ({ spot: "reached", random: "sampled" })[state.view.kind];
export const currentRow = () => state.listed[state.position];
export const isFiltered = ({ given, suggested, search }) => Boolean(given || suggested || search.trim());
export const placeName = () => state.view.kind + (isFiltered(state.view) && !isOneByOne() ? " filtered" : "");
export const spotGoal = () => Math.max(state.view.goal, Math.ceil(state.reached / audit.draw.size) * audit.draw.size);

export function pageStart() {
  const position = Math.max(Math.min(state.position, state.listed.length - 1), 0);
  return position - (position % PAGE_SIZE);
}

export function rowsOf(kind) {
  if (kind === "conflicts") return [...state.rivals.keys()];
  return kind === "spot" ? audit.sections.spot.slice(0, spotGoal()) : audit.sections[kind];
}

let plainFiles;

export function passingRows(kind) {
  const { given, suggested, search, undecided } = state.view;
  const words = plain(search).replaceAll("\\", "/").split(/\s+/).filter(Boolean);
  if (words.length) plainFiles ??= audit.files.map(plain);
  const passing = rowsOf(kind).filter(
    (row) =>
      (!given || givenOf(row).includes(merged(given))) &&
      (!suggested || offeredOf(row) === merged(suggested)) &&
      !(given && suggested && excludedEarlier.has(row)) && // as in the confusion matrix
      !(undecided && kind !== "conflicts" && isDone(row, kind)) &&
      words.every((word) => plainFiles[row].includes(word)),
  );
  const groupOf = { twins: twinGroupOf, alike: lookAlikesOf }[kind];
  if (!groupOf) return passing;
  // A group is judged together, so one member that passes brings the others.
  const groups = new Set(passing.map((row) => groupOf.get(row)));
  return rowsOf(kind).filter((row) => groups.has(groupOf.get(row)));
}

// What the button under the cards would decide. It never vouches for an outlier, nor overwrites.
export function seenChanges() {
  const { kind } = state.view;
  const choose = (row) => {
    if (kind === "conflicts") return state.rivals.get(row);
    if (!isOpen(row)) return undefined;
    if (kind === "outliers" || (kind === "twins" && isSpare(row))) return "exclude";
    return kind !== "twins" && hasOffer(row) && !outliers.has(row) ? offeredOf(row) : undefined;
  };
  return [...state.seen].map((row) => [row, choose(row)]).filter((change) => isDecision(change));
}
