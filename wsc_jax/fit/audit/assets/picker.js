// Choosing any class: the likeliest and the lately chosen come first, and typing narrows the list.
// It also takes the name of a new class, and a class's new name.

import { pictureOf } from "./pictures.js";
import { audit, isBlank } from "./data.js";
import { byId, element, plain, setText } from "./dom.js";
import { classNamed, currentRow, drawCounter, isOneByOne, isOnlyGiven, liveClasses, merged, offeredOf, state } from "./state.js";

const MAX_LISTED = 300;
const MAX_MATCHES = 50;
const picker = byId("picker");

const wordsOf = (text) => plain(text).match(/\p{L}+|\p{N}+/gu)?.map((word) => word.replace(/^0+(?=\d)/, "")) ?? [];
const squashed = (text) => plain(text).replace(/[^\p{L}\p{N}]/gu, "");
let spelt = {};

function spellings() {
  const spell = (index, name = state.names[index]) => ({ index, name, lower: plain(name), bare: squashed(name), words: wordsOf(name) });
  if (spelt.names !== state.names) spelt = { names: state.names, classes: liveClasses().map((index) => spell(index)) };
  return spelt.classes;
}

// The classes that fit, the best first. The order follows from the text alone, so that the same
// keys always choose the same class.
function classesLike(text) {
  const [lower, bare, words] = [plain(text), squashed(text), wordsOf(text)];
  const parts = lower.split(/\s+/).map((part) => [part, squashed(part)]);
  const fits = [
    (one) => one.name === text,
    (one) => one.name.toLowerCase() === text.toLowerCase(),
    (one) => one.lower === lower,
    (one) => bare && one.bare === bare,
    (one) => words.every((word) => one.words.includes(word)),
    (one) => one.bare.startsWith(bare),
    (one) => words.every((word) => one.words.some((own) => own.startsWith(word))),
    () => true,
  ];
  const holds = (one) => parts.every(([part, letters]) => (letters ? one.bare.includes(letters) : one.lower.includes(part)));
  return spellings()
    .flatMap((one) => (holds(one) ? [{ index: one.index, rank: fits.findIndex((fit) => fit(one)), size: one.name.length }] : []))
    .sort((a, b) => a.rank - b.rank || a.size - b.size)
    .map(({ index }) => index);
}

function option(id, picked, text, hint) {
  return element("li", { id, picked, role: "option", dataset: { hint } }, text);
}

// The hint of each class that has one, with those that come first in front.
function hintsFor(row) {
  const hints = new Map();
  const add = (indices, hint) => indices.map(merged).forEach((index) => index === undefined || hints.has(index) || hints.set(index, hint));
  // A draw shows nothing that the model thinks. In a list, the card has a button for the suggestion.
  const onCard = (index) => isOnlyGiven(row, index) || (!isOneByOne() && merged(index) === offeredOf(row));
  const likeliest = drawCounter() ? [] : (audit.likeliest[row] ?? []);
  add(likeliest.filter((index) => !onCard(index)), isOneByOne() ? "likely" : "next likeliest");
  add(state.recentClasses.filter((index) => !onCard(index)), "recent");
  const first = [...hints.keys()];
  add(audit.given[row].filter(onCard), "given");
  if (!isOneByOne()) add([audit.offered[row]], "suggested");
  return { first, hints };
}

function optionsFor(text) {
  const { purpose, index: renamed } = state.picking;
  const { first, hints } = purpose === "label" ? hintsFor(currentRow()) : { first: [], hints: new Map() };
  const classes = text ? classesLike(text).slice(0, MAX_MATCHES) : [...new Set([...first, ...liveClasses()])].slice(0, MAX_LISTED);
  const options = classes
    .filter((index) => index !== renamed)
    .map((index) => option(`class-${index}`, index, state.names[index], purpose === "name" ? "merge into this" : (hints.get(index) ?? "")));
  const isFree = text && text !== state.names[renamed] && [-1, renamed].includes(classNamed(text));
  if (isFree && purpose === "name") options.unshift(option("new-name", text, text, "new name"));
  if (isFree && purpose === "label" && isBlank(currentRow())) options.push(option("new-name", text, text, "new class"));
  return options;
}

const selectedOption = () => byId("picker-list").querySelector("[aria-selected]");

function selectOption(option) {
  if (!option) return;
  selectedOption()?.removeAttribute("aria-selected");
  option.setAttribute("aria-selected", true);
  option.scrollIntoView({ block: "nearest" });
  byId("picker-search").setAttribute("aria-activedescendant", option.id);
}

function listOptions() {
  const text = byId("picker-search").value.trim().replace(/\s+/g, " ");
  byId("picker-list").replaceChildren(...optionsFor(text));
  // Enter alone must not merge two classes.
  if (text || state.picking.purpose !== "name") selectOption(byId("picker-list").firstElementChild);
}

let drawn = false;
let typedInPicker = false; // Until then, the key that opened it may still be held.

export function drawPicker() {
  if (drawn === state.picking) return;
  drawn = state.picking;
  if (!drawn) return picker.close();
  const { purpose, index } = drawn;
  const row = purpose === "label" ? currentRow() : undefined;
  const titles = {
    label: row !== undefined && isBlank(row) ? "Choose its class, or type a new one" : "Choose its class",
    class: "Which class is to be renamed or merged?",
    name: `Type a new name for ${state.names[index]}, or choose a class to merge it into`,
  };
  setText(byId("picker-title"), titles[purpose]);
  const picture = () => [element("div", { className: "picture" }, pictureOf(row, true)), element("bdi", { className: "file" }, audit.files[row])];
  byId("picker-image").replaceChildren(...(row === undefined ? [] : picture()));
  byId("picker-search").value = "";
  typedInPicker = false;
  if (!picker.open) picker.showModal();
  byId("picker-search").focus();
  listOptions();
}

// `pick` takes what was picked, or nothing.
export function listenToPicker(pick) {
  byId("picker-search").oninput = listOptions;
  picker.onclose = () => {
    if (state.picking && !picker.open) pick();
  };
  picker.onclick = ({ target, detail }) => {
    if (detail > 1) return; // the second half of the double click that opened it
    if (target === picker) pick();
    else if (target.closest("li")) pick(target.closest("li").picked);
  };
  picker.onkeydown = (event) => {
    event.stopPropagation();
    if (event.isComposing) return;
    typedInPicker ||= !event.repeat;
    const command = {
      Enter: () => selectedOption() && pick(selectedOption().picked),
      Escape: () => pick(),
      ArrowDown: () => selectOption(selectedOption() ? selectedOption().nextElementSibling : byId("picker-list").firstElementChild),
      ArrowUp: () => selectOption(selectedOption()?.previousElementSibling),
    }[event.key];
    if (command || !typedInPicker) event.preventDefault();
    if (typedInPicker) command?.();
  };
}
