// What the audit found, as page.py packed it. Nothing changes it.

import { byId } from "./dom.js";

export const audit = byId("audit").unpacked;

const groupOf = (groups) => new Map(groups.flatMap((group) => group.rows.map((row) => [row, group])));
export const twinGroupOf = groupOf(audit.twinGroups);
export const lookAlikesOf = groupOf(audit.lookAlikes);
export const flagged = new Set(audit.flagged);
export const probablyWrong = new Set(audit.probablyWrong);
export const outliers = new Set(audit.sections.outliers);
export const checkedEarlier = new Set(audit.checked);
export const excludedEarlier = new Set(audit.excluded);
export const chosenEarlier = new Set(audit.chosen);
export const logOdds = Float64Array.from(audit.logOdds, (value) => value / audit.logOddsScale);

export const isSettled = (row) => checkedEarlier.has(row) || excludedEarlier.has(row);
export const isBlank = (row) => audit.given[row].length === 0;
// Whether a row's label is among those that the error rate is about.
export const isCounted = (row) => !isBlank(row) && !excludedEarlier.has(row);
