// What the audit found, as page.py packed it. The scripts are joined into one module.

const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const count = (number) => number.toLocaleString("en");
const element = (tag, properties, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const audit = await unpack(byId("audit").textContent);
const thumbnails = byId("thumbnails").textContent.split(",");
const pictureNumber = new Map(audit.pictured.map((row, number) => [row, number]));
const twinGroupOf = new Map(audit.twinGroups.flatMap((group) => group.rows.map((row) => [row, group])));
const [flagged, probablyWrong, outliers, checkedEarlier, excludedEarlier] = [
  audit.flagged, audit.probablyWrong, audit.sections.outliers, audit.checked, audit.excluded,
].map((rows) => new Set(rows));

const isSettled = (row) => checkedEarlier.has(row) || excludedEarlier.has(row);
const isOnlyGiven = (row, index) => audit.given[row].length === 1 && audit.given[row][0] === index;
const hasOffer = (row) => !isOnlyGiven(row, audit.offered[row]);
const givenText = (row) => audit.given[row].map((index) => audit.classes[index]).join(" | ");

// For searching: without case or accents.
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
