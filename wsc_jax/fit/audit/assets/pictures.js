// Where a picture comes from: the page itself, the previews beside it, or the image folder.

import { audit, excludedEarlier } from "./data.js";
import { byId, element } from "./dom.js";

const TINY_SIDE = 64;
const SHARP_SIDE = 176; // a smaller thumbnail is blurred on a card
const NOT_HERE = `Not in this page.${audit.sheet.hasFit ? " wsc audit --all-pictures writes one that has it." : ""}`;
const thumbnails = byId("thumbnails").textContent.split(",");
const pictureNumber = new Map(audit.pictured.map((row, number) => [row, number]));
const previewOf = (number) => `${audit.previewFolder}/${audit.previews[number]}`;

// A thumbnail gives way once it is on the screen, and stays if the preview is not there.
const previewLoader = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    previewLoader.unobserve(target);
    element("img", { onload: () => (target.src = target.dataset.preview), src: target.dataset.preview });
  }
});

// The page's own thumbnail. If it has none, or one too small, the preview beside the page follows.
function imageOf(number, large) {
  const [preview, image] = [previewOf(number), element("img", { alt: "" })];
  image.onload = () => {
    const side = Math.max(image.naturalWidth, image.naturalHeight);
    image.classList.toggle("tiny", side <= TINY_SIDE);
    if (image.src.startsWith("data:") && side > TINY_SIDE && (large || side < SHARP_SIDE)) {
      image.dataset.preview = preview;
      previewLoader.observe(image);
    }
  };
  const type = preview.endsWith(".png") ? "png" : "jpeg";
  image.src = thumbnails[number] ? `data:image/${type};base64,${thumbnails[number]}` : preview;
  return image;
}

// If it cannot be shown, words take its place, and the document gets the event `unseeable` with its row.
export function pictureOf(row, large = false) {
  if (!audit.pictured.length) return element("span", { className: "row-number" }, `Row ${row}`);
  const missing = (textContent) => {
    queueMicrotask(() => document.dispatchEvent(new CustomEvent("unseeable", { detail: row })));
    return element("span", { className: "missing", textContent });
  };
  const number = pictureNumber.get(row);
  if (number !== undefined && !audit.previews[number]) return missing("Image moved, changed or unreadable");
  const original = () => `${audit.imageFolder}/${audit.files[row].split("/").map(encodeURIComponent).join("/")}`;
  const image = number === undefined ? element("img", { alt: "", src: original() }) : imageOf(number, large);
  const lacking = number === undefined ? (excludedEarlier.has(row) ? "Excluded, so not in this page" : NOT_HERE) : `Needs the ${audit.previewFolder} folder beside this page`;
  image.onerror = () => image.replaceWith(missing(lacking));
  return image;
}

// The whole photo with the box drawn on it. Null if the row is no box, or the page lacks its photo.
export function photoOf(row) {
  const box = audit.sheet.boxCells?.[row];
  const photo = box && audit.photos[audit.files[row].slice(0, audit.files[row].lastIndexOf("#"))];
  if (!photo) return null;
  const [[number, width, height], [x, y, across, down]] = [photo, box.split(" ")];
  const outline = byId("box").content.firstElementChild.cloneNode(true);
  outline.setAttribute("viewBox", `0 0 ${width} ${height}`);
  for (const line of outline.children) {
    for (const [name, value] of Object.entries({ x, y, width: across, height: down })) line.setAttribute(name, value);
  }
  const frame = element("div", { className: "photo" }, imageOf(number, true), outline);
  frame.firstChild.onerror = () => frame.remove();
  return frame;
}

// Calls `lacks` if the page needs previews that are not beside it, as when it was mailed alone.
export function checkPreviews(lacks) {
  const number = audit.previews.findIndex((name, at) => name && !thumbnails[at]);
  if (number >= 0) element("img", { onerror: lacks, src: previewOf(number) });
}
