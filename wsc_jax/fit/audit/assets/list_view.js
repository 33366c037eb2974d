// The tabs that are lists of cards, and the viewer that enlarges one.

import { comparisonsOf, drawCard, makeCard } from "./cards.js";
import { audit, lookAlikesOf, twinGroupOf } from "./data.js";
import { all, byId, count, element, fillOnce, setText } from "./dom.js";
import { focusCurrent } from "./screen.js";
import { PAGE_SIZE, currentRow, isFiltered, liveClasses, merged, pageStart, passingRows, seenChanges, state } from "./state.js";

const LISTS = {
  suspect: { note: "The likeliest to be wrong come first." },
  outliers: { note: "The strangest come first.", bulk: "Exclude the # undecided" },
  twins: { note: "Copies of one picture stand together, the best first.", bulk: "Exclude the # spare copies", groupOf: twinGroupOf },
  alike: { note: `Each group is held out together, and all of its images stay. ${audit.groupNote}`, groupOf: lookAlikesOf },
  ambiguous: { note: "Given several classes; the hardest come first." },
  blank: { note: "Given no class; the hardest come first." },
  all: { note: audit.hasModel ? "The most suspect come first." : "" },
  conflicts: { note: "A loaded file decides these otherwise.", bulk: "Use the # loaded decisions" },
};

function drawFilters() {
  const { view, listed } = state;
  for (const id of ["given", "suggested"]) {
    fillOnce(byId(id), state.names, () => [
      element("option", { value: "" }, "any class"),
      ...liveClasses().map((value) => element("option", { value }, state.names[value])),
    ]);
    const value = `${merged(view[id]) ?? ""}`;
    if (byId(id).value !== value) byId(id).value = value;
  }
  if (byId("search").value !== view.search) byId("search").value = view.search;
  byId("undecided").checked = view.undecided;
  byId("unfilter").hidden = !isFiltered(view) && !view.undecided;
  if (byId("elsewhere").listed !== listed) {
    const everywhere = view.search && view.kind !== "all" ? passingRows("all").length : 0;
    Object.assign(byId("elsewhere"), { listed, hidden: everywhere <= listed.length, textContent: `${count(everywhere)} among all images` });
  }
}

// A bar joins the cards of one group.
function cardsOf(rows, groupOf) {
  return rows.map((row, at) => {
    const card = makeCard(row);
    if (groupOf) card.dataset.group = groupOf.get(row) === groupOf.get(rows[at + 1]) ? "goes on" : "ends";
    return card;
  });
}

export function drawList() {
  const { view, listed } = state;
  const { note, groupOf, bulk = "Accept the # suggestions" } = LISTS[view.kind];
  drawFilters();
  setText(byId("kind-note"), note);
  byId("list").dataset.kind = view.kind;

  const rows = listed.slice(pageStart(), pageStart() + PAGE_SIZE);
  const empty = isFiltered(view) ? "No image passes these filters." : "Nothing is left to decide here.";
  const hasRival = rows.map((row) => view.kind === "conflicts" || state.rivals.has(row));
  fillOnce(byId("cards"), [empty, view.kind, rows, hasRival, state.names], () =>
    rows.length ? cardsOf(rows, groupOf) : [element("p", { className: "note" }, empty)],
  );
  all("#cards .card").forEach(drawCard);
  const pages = Math.max(Math.ceil(listed.length / PAGE_SIZE), 1);
  if (document.activeElement !== byId("page")) Object.assign(byId("page"), { max: pages, value: pageStart() / PAGE_SIZE + 1 });
  setText(byId("extent"), `of ${count(pages)} · ${count(listed.length)} images`);
  byId("previous").disabled = pageStart() === 0;
  byId("next").disabled = pageStart() + PAGE_SIZE >= listed.length;
  byId("list-end").hidden = !listed.length || currentRow() !== undefined;
  const waiting = seenChanges().length;
  setText(byId("decide-seen"), `${bulk.replace("#", waiting)} you have seen`);
  byId("decide-seen").disabled = waiting === 0;
}

export function drawViewer() {
  const [viewer, row] = [byId("viewer"), state.enlarged ? currentRow() : undefined];
  fillOnce(byId("enlarged"), [row, state.names], () => (row === undefined ? [] : [makeCard(row, true)]));
  fillOnce(byId("comparisons"), [row, state.names], () => (row === undefined ? [] : comparisonsOf(row)));
  all("#enlarged .card").forEach(drawCard);
  byId("viewer-end").hidden = row !== undefined;
  const place = Math.min(state.position + 1, state.listed.length);
  setText(byId("viewer-place"), `${count(place)} of ${count(state.listed.length)}`);
  if (state.enlarged && !viewer.open) {
    viewer.showModal();
    focusCurrent();
  } else if (!state.enlarged && viewer.open) viewer.close();
}
