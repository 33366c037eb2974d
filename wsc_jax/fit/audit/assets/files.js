// What leaves and enters the page: the two sheets, and the file of a review.

import { audit, isBlank } from "./data.js";
import { element } from "./dom.js";
import { drawnRows, figures } from "./figures.js";
import {
  NAMED_CHOICES, classNamed, classOf, givenOf, isChecked, isChosen, isDecision, isExcluded, isIndex, isOrdinary, isReviewed,
  liveClasses, merged, ordinary, state,
} from "./state.js";

const DECISIONS_FORMAT = "wsc-audit-decisions";
const VERSION = 2; // The first had no classes of its own, and no random draw.

export function saveFile(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
}

// The sheets. The audit's cells arrive quoted and guarded against formulas, and only need joining.

const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
const isRenamed = (index) => state.names[index] !== audit.classes[index];
// Such a name can be taken for nothing else. Any other is written as a JSON list, which is always read as it stands.
const isPlain = (name) => /^\p{L}[\p{L}\p{N}_]*$/u.test(name) && !/^(na[nt]?|n[iu]ll?|none|unknown|unsure|unlabell?ed|undefined)$/i.test(name);

function cellOf(indices) {
  const names = indices.map((index) => state.names[index]);
  if (indices.length === 1 && !isRenamed(indices[0])) return audit.sheet.classCells[indices[0]];
  return names.every(isPlain) ? names.join("|") : quoted(JSON.stringify(names));
}

// A row with no file renames a class in the earlier sheets, or keeps one that has no label yet.
function classRows(isWhole) {
  const used = new Set([...audit.given.flat().map(merged), ...[...state.decisions.keys()].map((row) => classOf(row))]);
  const renamed = isWhole ? [] : [...audit.classes.keys()].filter(isRenamed);
  return [
    ...renamed.map((index) => ({ label: cellOf([index]), label_before: audit.sheet.classCells[index] })),
    ...liveClasses().filter((index) => !used.has(index)).map((index) => ({ label: cellOf([index]) })),
  ];
}

function sheetText(isWhole) {
  const { fileCells, boxCells, givenCells, groupCells, hasFit } = audit.sheet;
  const [chances, { checked }] = [drawnRows(), figures()];
  const rows = [...audit.files.keys()].filter((row) => isWhole || state.decisions.has(row) || chances.has(row));
  const given = (row) => (audit.given[row].some(isRenamed) ? cellOf(givenOf(row)) : givenCells[row]);
  const yes = (holds) => (holds ? "yes" : "");
  const columns = {
    file: (row) => fileCells[row] ?? audit.files[row],
    ...(boxCells && { box: (row) => boxCells[row] }),
    label: (row) => (state.decisions.get(row) === "clear" ? "" : classOf(row) === undefined ? given(row) : cellOf([classOf(row)])),
    checked: (row) => yes(isChecked(row)),
    excluded: (row) => (state.decisions.get(row) === "none" ? "none of these classes" : yes(isExcluded(row))),
    ...(isWhole && audit.split && { split: (row) => audit.split[row] }),
    ...(isWhole && groupCells && { group: (row) => groupCells[row] }),
    reviewed: (row) => yes(isReviewed(row)),
    label_before: (row) => (isReviewed(row) && !isBlank(row) ? given(row) : ""),
    draw_chance: (row) => chances.get(row)?.toFixed(12) ?? "",
    chosen: (row) => yes(isChosen(row)),
    spot_check: (row) => (checked && row === rows[0] ? quoted(JSON.stringify(checked)) : ""),
  };
  const [header, cells] = [Object.keys(columns), Object.values(columns)];
  const aboutClasses = hasFit ? classRows(isWhole).map((row) => header.map((name) => row[name] ?? "")) : [];
  const lines = [header, ...rows.map((row) => cells.map((cell) => cell(row))), ...aboutClasses];
  // Without the byte order mark, Excel does not read UTF-8.
  return `\ufeff${lines.map((line) => `${line}\r\n`).join("")}`;
}

// The sheet's name and the next run's follow from its content, so neither takes the place of another.
export function sheet(isWhole) {
  const text = sheetText(isWhole);
  let hash = 0x811c9dc5; // FNV-1a
  for (const letter of audit.storageKey + text) hash = Math.imul(hash ^ letter.codePointAt(0), 0x01000193);
  const tag = (hash >>> 8).toString(16).padStart(6, "0");
  const { name, command, advice } = audit.sheet[isWhole ? "whole" : "decisions"];
  const tagged = (template) => template.replaceAll(audit.sheet.tag, tag);
  return { text, name: tagged(name), command: tagged(command), advice: tagged(advice) };
}

// The work as a file, so that it can be kept, and several people can share one review.

export function workText() {
  const decisions = [...state.decisions].map(([row, choice]) => {
    const file = audit.files[row];
    if (NAMED_CHOICES.includes(choice)) return { file, choice };
    return { file, label: state.names[classOf(row)], ...(isOrdinary(choice) && { checked: false }) };
  });
  const { reached, sampled, names: classes } = state;
  const content = { format: DECISIONS_FORMAT, version: VERSION, audit: audit.storageKey, reached, sampled, classes, decisions };
  return `${JSON.stringify(content, null, 1)}\n`;
}

// The reviewer's classes with another's added, and the index that each of those has among them.
// A class that both have renamed keeps the reviewer's name.
function withClasses(theirs) {
  const names = state.names.map((name, index) => (index < audit.classes.length && !isRenamed(index) ? theirs[index] : name));
  for (const name of theirs.slice(audit.classes.length)) {
    if (theirs.indexOf(name) >= audit.classes.length && classNamed(name, names) < 0) names.push(name);
  }
  const indexOf = (name, at = theirs.indexOf(name)) => (at < audit.classes.length ? at : classNamed(name, names));
  return { names, indexOf };
}

// Returns what `actions.merge` takes, or throws an error that says what is wrong.
export function parseWork(text) {
  let content;
  try {
    content = JSON.parse(text);
  } catch {
    throw new Error("It is cut short, or is not JSON in UTF-8. Choose a file from Save work.");
  }
  if (content?.format !== DECISIONS_FORMAT || !Array.isArray(content.decisions)) {
    throw new Error("It holds no decisions. Choose a file from Save work.");
  }
  if (![1, VERSION].includes(content.version)) throw new Error("A newer page wrote it. Open that page.");
  if (content.audit !== audit.storageKey) {
    throw new Error("It belongs to the audit of another run. Open that run's page.");
  }
  const { reached = 0, sampled = 0, classes = audit.classes } = content;
  if (!isIndex(reached, audit.draw.keys) || !isIndex(sampled, [0, ...(audit.sections.random ?? [])])) {
    throw new Error("Its spot check is not this audit's.");
  }
  if (!Array.isArray(classes) || classes.length < audit.classes.length || !classes.every((name) => typeof name === "string")) {
    throw new Error("Its classes are not this audit's.");
  }
  const { names, indexOf } = withClasses(classes);
  const rowOfFile = new Map(audit.files.map((file, row) => [file, row]));
  const decisions = content.decisions.map((entry, number) => {
    const [named, index] = [NAMED_CHOICES.find((choice) => choice === entry?.choice), indexOf(entry?.label)];
    const decision = [rowOfFile.get(entry?.file), named ?? (entry?.checked === false ? ordinary(index) : index)];
    if (isDecision(decision, names)) return decision;
    throw new Error(`Decision ${number + 1} names an image, class or choice that this audit lacks.`);
  });
  return { decisions: [...new Map(decisions)], reached, sampled, names };
}
