// What the reviewer has decided, how it is saved, and the sheet that follows from it.

const audit = JSON.parse(document.getElementById("audit").textContent);

// `rows` maps a row to "keep", "clear" or the index of a class.
// `rest` maps a section to whether the suggestions that it has no room for are accepted.
const noDecisions = () => ({ rows: {}, rest: {} });
let decisions = loadDecisions();
const undoStack = [];

function loadDecisions() {
  try {
    return { ...noDecisions(), ...JSON.parse(localStorage.getItem(audit.storageKey)) };
  } catch {
    return noDecisions();
  }
}

function saveDecisions() {
  try {
    localStorage.setItem(audit.storageKey, JSON.stringify(decisions));
    return true;
  } catch {
    return false;
  }
}

// Each row is [file cell, given cell, suggested class, the section that left it out or ""].
// The cells arrive quoted and guarded against formulas, so they only need joining.
async function sheetRows() {
  const bytes = Uint8Array.from(atob(audit.rows), (character) => character.charCodeAt(0));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(json).json();
}

async function downloadSheet() {
  const lines = (await sheetRows()).map(([file, given, suggested, leftOutOf], row) => {
    const choice = decisions.rows[row] ?? (decisions.rest[leftOutOf] ? suggested : "keep");
    const label = choice === "keep" ? given : choice === "clear" ? "" : audit.classCells[choice];
    return `${file},${label}\r\n`;
  });
  const link = document.createElement("a");
  const sheet = new Blob(["\ufefffile,label\r\n", lines.join("")], { type: "text/csv" });
  link.href = URL.createObjectURL(sheet);
  link.download = audit.sheetName;
  link.click();
}
