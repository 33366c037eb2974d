// What leaves and enters the page: the two sheets, the file of a review, and format 1's decisions.

const DECISIONS_FORMAT = "wsc-audit-decisions";

function saveFile(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
}

// The sheets. Their cells arrive quoted and guarded against formulas, and only need joining.

function sheetText(isWhole) {
  const { fileCells, givenCells, classCells, groupCells } = audit.sheet;
  const chances = drawChances(audit.draw, state.reached);
  const chanceOf = new Map(chances.map((chance, at) => [audit.sections.spot[at], chance]));
  const choice = (row) => state.decisions.get(row);
  const isReviewed = (row) => ![undefined, "unchecked"].includes(choice(row));
  const yes = (holds) => (holds ? "yes" : "");
  const columns = {
    file: (row) => fileCells[row] ?? audit.files[row],
    label: (row) => (choice(row) === "clear" ? "" : (classCells[classOf(row)] ?? givenCells[row])),
    checked: (row) => yes(isVouched(choice(row)) || checkedEarlier.has(row)),
    excluded: (row) => yes(isExcluded(row)),
    ...(isWhole && audit.split && { split: (row) => audit.split[row] }),
    ...(isWhole && groupCells && { group: (row) => groupCells[row] }),
    reviewed: (row) => yes(isReviewed(row)),
    label_before: (row) => (isReviewed(row) ? givenCells[row] : ""),
    draw_chance: (row) => chanceOf.get(row)?.toFixed(12) ?? "",
  };
  const rows = [...audit.files.keys()].filter((row) => isWhole || state.decisions.has(row) || chanceOf.has(row));
  const cells = Object.values(columns);
  const lines = [Object.keys(columns), ...rows.map((row) => cells.map((cell) => cell(row)))];
  // Without the byte order mark, Excel does not read UTF-8.
  return `\ufeff${lines.map((line) => `${line}\r\n`).join("")}`;
}

// The work as a file, so that it can be kept, and several people can share one review.

function workText() {
  const decisions = [...state.decisions].map(([row, choice]) => {
    const file = audit.files[row];
    return typeof choice === "number" ? { file, label: audit.classes[choice] } : { file, choice };
  });
  const content = { format: DECISIONS_FORMAT, version: 1, audit: audit.storageKey, reached: state.reached, decisions };
  return `${JSON.stringify(content, null, 1)}\n`;
}

// Returns what `actions.merge` takes, or throws an error that says what is wrong.
function parseWork(text) {
  let content;
  try {
    content = JSON.parse(text);
  } catch {
    throw new Error("It is cut short, or is not JSON in UTF-8. Choose a file from Save work.");
  }
  if (content?.format !== DECISIONS_FORMAT || !Array.isArray(content.decisions)) {
    throw new Error("It holds no decisions. Choose a file from Save work.");
  }
  if (content.version !== 1) throw new Error("A newer page wrote it. Open that page.");
  if (content.audit !== audit.storageKey) {
    throw new Error("It belongs to the audit of another run. Open that run's page.");
  }
  const { reached = 0 } = content;
  if (!isIndex(reached, audit.draw.keys)) throw new Error("Its spot check is not this audit's.");
  const rowOfFile = new Map(audit.files.map((file, row) => [file, row]));
  const decisions = content.decisions.map((entry, number) => {
    const named = NAMED_CHOICES.find((choice) => choice === entry?.choice);
    const decision = [rowOfFile.get(entry?.file), named ?? audit.classes.indexOf(entry?.label)];
    if (isDecision(decision)) return decision;
    throw new Error(`Decision ${number + 1} names an image, class or choice that this audit lacks.`);
  });
  return { decisions: [...new Map(decisions)], reached };
}

// Decisions that format 1's page stored. They are copied, and left as they are.
//
// Its storage key could be the same for several runs. So only the first of them to be opened takes
// the decisions by itself, and the others ask.

const FIRST_PAGE_OWNER_KEY = `${audit.firstPage.storageKey}-owner`;
const FIRST_PAGE_TAKEN_KEY = `${audit.storageKey}-first-page`;

function firstPageDecisions(saved) {
  const changes = new Map();
  for (const [section, rows] of Object.entries(audit.firstPage.leftOut)) {
    if (saved.rest?.[section]) for (const row of rows) changes.set(row, "unchecked");
  }
  for (const [key, choice] of Object.entries(saved.rows ?? {})) {
    // Its "Accept all" took cards that were never shown, and left no sign of which.
    changes.set(Number(key), choice === classOf(key, "unchecked") ? "unchecked" : choice);
  }
  return [...changes].filter(isDecision);
}

function noteFirstPageTaken(saved) {
  store(FIRST_PAGE_OWNER_KEY, audit.storageKey);
  store(FIRST_PAGE_TAKEN_KEY, saved);
}

function takeOverFirstPage() {
  const saved = readStored(audit.firstPage.storageKey);
  if (!saved || JSON.stringify(saved) === storedText(FIRST_PAGE_TAKEN_KEY)) return;
  const { length } = firstPageDecisions(saved);
  if (!length) return;
  if (audit.firstPage.mayBeOwn && !readStored(FIRST_PAGE_OWNER_KEY) && !state.decisions.size) {
    return actions.takeFirstPage(saved);
  }
  state.notice = {
    text:
      `An earlier version of this page saved ${count(length)} decisions for the same files and ` +
      "labels. They may belong to another run.",
    offers: [["Load them", "takeFirstPage", saved]],
    stays: true,
  };
}
