// The figures of the review as it stands. They take a pass over all images, so they are kept.

import { calibrated, checkedRate, drawChances, overRounds, sum, withAdded } from "./arithmetic.js";
import { audit, checkedEarlier, isBlank, isCounted, isSettled, logOdds } from "./data.js";
import { hasLabel, isExcluded, isOpen, isReviewed, state, wasWrong } from "./state.js";

const countedRows = [...audit.files.keys()].filter(isCounted);
const drawableRows = countedRows.filter((row) => !checkedEarlier.has(row));
const suspects = audit.sections.all.filter((row) => isCounted(row) && !isSettled(row));
const AS_THEY_ARE = { slope: 1, shift: 0 };

// Each drawn row that the spot check has reached, and its chance of being drawn.
export const drawnRows = () => new Map(drawChances(audit.draw, state.reached).map((chance, at) => [audit.sections.spot[at], chance]));

let kept = {};

//   checked  the figures of all rounds, which the sheet carries to the next fit; null without a spot check
//   own      those of this round's spot check alone
//   labels   how many there are now
//   line     calibrates the scores; null until the checks are enough to go by
//   outlook  {suspects, finds, isDone}, as `Findings.outlook`; null likewise
export function figures() {
  if (kept.revision !== state.revision) kept = { revision: state.revision, ...workOut() };
  return kept;
}

function workOut() {
  const decided = [...state.decisions.keys()];
  const isInUse = (row) => hasLabel(row) && !isExcluded(row);
  const round = {
    logOdds,
    labels: countedRows.length,
    open: drawableRows,
    drawn: drawnRows(),
    wrong: new Map(decided.filter(isCounted).map((row) => [row, wasWrong(row)])),
    removed: decided.filter((row) => !isBlank(row) && !isSettled(row) && !isInUse(row) && Number.isNaN(wasWrong(row))),
  };
  const own = checkedRate(round);
  const added = decided.filter((row) => isBlank(row) && isInUse(row) && !isReviewed(row)).length;
  const soFar = overRounds(audit.checkedRate, own, round);
  const checked = soFar && withAdded(soFar, added);
  const labels = countedRows.length + sum(decided, (row) => isInUse(row) - isCounted(row));
  const isEnough = checked && (checked.answered >= audit.enoughAnswers || !checked.unchecked);
  if (!isEnough) return { checked, own, labels, line: null, outlook: null };
  const line = own && (!audit.checkedRate || own.answered >= audit.enoughAnswers) ? own : AS_THEY_ARE;
  const next = suspects.slice(0, audit.nextSuspects + decided.length).filter(isOpen).slice(0, audit.nextSuspects);
  const scores = next.map((row) => calibrated(line, logOdds[row]));
  const finds = Math.min(sum(scores, (score) => score), checked.remaining[0]);
  const isDone = finds <= audit.fewFound * next.length && scores.every((score) => score < 0.5);
  return { checked, own, labels, line, outlook: { suspects: next.length, finds, isDone } };
}
