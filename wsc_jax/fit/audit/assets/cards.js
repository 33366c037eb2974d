// One image with its choices, and the pictures to compare it with.

import { calibrated, expit } from "./arithmetic.js";
import {
  audit, checkedEarlier, excludedEarlier, flagged, isBlank, isSettled, logOdds, lookAlikesOf, outliers, probablyWrong, twinGroupOf,
} from "./data.js";
import { all, byId, count, element, percent, setText } from "./dom.js";
import { figures } from "./figures.js";
import { photoOf, pictureOf } from "./pictures.js";
import {
  choiceText, classOf, currentRow, givenOf, givenText, hasOffer, isExcluded, isOnlyGiven, isSpare, keeperOf, offeredOf, state,
} from "./state.js";

const MAX_GIVEN_COMPARED = 4;
const MAX_OF_A_GROUP = 8;

export const rowOf = (card) => Number(card.dataset.row);
export const nameOf = (row) => audit.files[row].replace(/#xywh=([\d,]+)$/, (_, box) => ` · box ${box.replaceAll(",", " ")}`);

function tagsOf(row) {
  const twins = twinGroupOf.get(row);
  const alike = state.view.kind === "alike" || lookAlikesOf.get(row)?.conflicting ? lookAlikesOf.get(row) : undefined;
  const crosses = (alike ?? twins)?.crosses_splits;
  return [
    probablyWrong.has(row) && "probably wrong",
    outliers.has(row) && "outlier",
    twins && `twin group ${twins.number}`,
    alike && `group ${alike.name}`,
    (twins?.conflicting || alike?.conflicting) && "labels conflict",
    crosses && "across splits",
    audit.split && (crosses || audit.split[row] !== "train") && audit.split[row],
    checkedEarlier.has(row) && "checked earlier",
    excludedEarlier.has(row) && "excluded earlier",
  ].filter(Boolean);
}

// A box stands beside its photo.
export const largePicture = (row) => [pictureOf(row, true), photoOf(row)].filter(Boolean);

export function makeCard(row, large = false) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => card.querySelector(selector);
  const { kind } = state.view;
  card.dataset.row = row;
  card.setAttribute("aria-label", nameOf(row));
  card.classList.toggle("flagged", flagged.has(row));
  part(".picture").append(...(large ? largePicture(row) : [pictureOf(row)]));
  part(".tags").append(...tagsOf(row).map((tag) => element("span", {}, tag)));
  part(".file").textContent = nameOf(row);
  part("[data-action=keep] b").textContent = givenText(row);
  part("[data-action=accept] b").textContent = state.names[offeredOf(row)] ?? "";
  // The model's odds are too low for a label that it only disputes, so it gives none there.
  if (probablyWrong.has(row) || !flagged.has(row)) {
    part("[data-action=accept] span").textContent = `${percent(audit.confidence[row] / 1000)} likely`;
  }
  // In the viewer a gap is left, so that no button moves under the pointer from card to card.
  const drop = (button) => (large ? button.classList.add("gap") : button.remove());
  if (!hasOffer(row)) drop(part("[data-action=accept]"));
  if (isBlank(row)) drop(part("[data-action=clear]"));
  if (kind === "alike") part("[data-action=exclude]").remove();
  if (!state.rivals.has(row) && kind !== "conflicts") part("[data-action=theirs]").remove();
  if (kind === "conflicts") part("[data-action=keep]").title = "Keep the given label";
  else part("[data-action=mine]").remove();
  return card;
}

// The button that stands for a row's decision.
function buttonOf(row) {
  const index = classOf(row);
  if (index === undefined) return state.decisions.get(row);
  if (isOnlyGiven(row, index)) return "keep";
  return index === offeredOf(row) ? "accept" : "other";
}

function fateOf(row) {
  const group = twinGroupOf.get(row);
  if (!group || state.view.kind !== "twins") return "";
  if (keeperOf(group) === undefined) return "no copy stays";
  return isExcluded(row) ? "excluded" : isSpare(row) ? "spare" : "stays";
}

export function drawCard(card) {
  const row = rowOf(card);
  const [pressed, isCurrent, fate, { line }] = [buttonOf(row), row === currentRow(), fateOf(row), figures()];
  card.classList.toggle("current", isCurrent);
  card.classList.toggle("decided", pressed !== undefined);
  card.classList.toggle("excluded", isExcluded(row));
  card.tabIndex = isCurrent ? 0 : -1;
  for (const button of all("[data-action]", card)) {
    button.setAttribute("aria-pressed", button.dataset.action === pressed);
    const choices = { mine: state.decisions, theirs: state.rivals }[button.dataset.action];
    if (!choices) continue;
    button.disabled = !state.rivals.has(row);
    setText(button.lastChild, button.disabled ? "settled" : choiceText(row, choices.get(row)));
  }
  setText(card.querySelector("[data-action=other]"), pressed === "other" ? state.names[classOf(row)] : "Other…");
  setText(card.querySelector(".fate"), fate);
  card.querySelector(".fate").dataset.fate = fate;
  // Until a spot check has calibrated them, only the high scores can be taken at their word.
  const isKnown = !isBlank(row) && !isSettled(row) && (line || probablyWrong.has(row));
  const wrong = line ? calibrated(line, logOdds[row]) : expit(logOdds[row]);
  setText(card.querySelector("[data-action=keep] span"), isKnown ? `${percent(wrong)} wrong` : "");
}

function comparison(title, name, rows) {
  const pictures = rows.map((row) => element("div", { className: "picture", title: nameOf(row) }, pictureOf(row)));
  return element(
    "figure",
    { className: "comparison" },
    element("figcaption", {}, `${title} `, element("b", {}, name)),
    ...(pictures.length ? pictures : [element("p", { className: "note" }, "No sure example.")]),
  );
}

export function examplesOf(row, index, title) {
  const alike = [row, ...[twinGroupOf, lookAlikesOf].flatMap((groupOf) => groupOf.get(row)?.rows ?? [])];
  const examples = audit.examples[index] ?? [];
  const apart = examples.filter((other) => !alike.includes(other));
  return comparison(title, state.names[index], apart);
}

export function comparisonsOf(row) {
  const [given, offered] = [givenOf(row), offeredOf(row)];
  const classes = [...new Set([...given.slice(0, MAX_GIVEN_COMPARED), offered])].filter((index) => index !== undefined);
  const groups = Object.entries({ "Twins:": twinGroupOf, "Look-alikes:": lookAlikesOf }).flatMap(([title, groupOf]) => {
    const others = groupOf.get(row)?.rows.filter((other) => other !== row);
    return others ? [comparison(title, count(groupOf.get(row).size - 1), others.slice(0, MAX_OF_A_GROUP))] : [];
  });
  const titleOf = (index) => (index !== offered ? "Given:" : given.includes(index) ? "Given and suggested:" : "Suggested:");
  return [...groups, ...classes.map((index) => examplesOf(row, index, titleOf(index)))];
}
