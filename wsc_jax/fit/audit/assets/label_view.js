// Labeling blank images: the chosen ones of Label next, with their neighbours, and the random draw.

import { shareInterval } from "./arithmetic.js";
import { nameOf } from "./cards.js";
import { audit } from "./data.js";
import { all, byId, count, element, fillOnce, percent, setText } from "./dom.js";
import { pictureOf } from "./pictures.js";
import { drawQuestion } from "./question.js";
import {
  classOf, currentRow, givenOf, hasLabel, isExcluded, isTicked, liveClasses, neighboursOf, offeredOf, sampledRows, state,
} from "./state.js";

export const NEIGHBOUR_KEYS = "abcdefgh";
const ENOUGH_SAMPLED = 10;

export function drawLabeling() {
  byId("label").dataset.kind = state.view.kind;
  drawQuestion("label", state.names.length ? "Other or new…" : "Name its class…");
  drawNeighbours(state.view.kind === "ask" ? neighboursOf(currentRow()) : []);
  fillOnce(byId("class-list"), state.revision, classList);
  byId("rename").disabled = !state.names.length;
  drawAccuracy();
}

function drawNeighbours(rows) {
  byId("neighbours").hidden = !rows.length;
  const tile = (row, at) =>
    element(
      "button",
      { className: "picture", role: "checkbox", tabIndex: -1, title: nameOf(row), dataset: { neighbour: row } },
      pictureOf(row),
      element("kbd", {}, NEIGHBOUR_KEYS[at].toUpperCase()),
    );
  fillOnce(byId("neighbour-grid"), rows, () => rows.map(tile));
  for (const one of all("[data-neighbour]")) one.setAttribute("aria-checked", isTicked(Number(one.dataset.neighbour)));
  setText(byId("ticked"), count(rows.filter(isTicked).length));
}

function classList() {
  const counts = state.names.map(() => 0);
  for (const row of audit.files.keys()) {
    if (!hasLabel(row) || isExcluded(row)) continue;
    for (const index of classOf(row) === undefined ? givenOf(row) : [classOf(row)]) counts[index]++;
  }
  const item = (value) => element("button", { value, tabIndex: -1, title: "Rename or merge" }, element("span", {}, state.names[value]), count(counts[value]));
  return liveClasses().map(item);
}

// The model has seen none of these images' labels, and nobody chose them.
function drawAccuracy() {
  const rows = sampledRows().filter((row) => classOf(row) !== undefined);
  byId("accuracy").hidden = !audit.hasModel || rows.length < ENOUGH_SAMPLED;
  const right = rows.filter((row) => classOf(row) === offeredOf(row)).length;
  if (byId("accuracy").hidden) return;
  const interval = shareInterval(right, rows.length).map(percent).join(" to ");
  setText(byId("accuracy"), `This round’s model had ${count(right)} of ${count(rows.length)} random images right: ${interval}, with 95% confidence.`);
}
