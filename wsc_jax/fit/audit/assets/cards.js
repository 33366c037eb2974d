// One image with its choices, and the pictures to compare it with.

const TINY_SIDE = 64;
const SHARP_SIDE = 176; // a smaller thumbnail is blurred on a card
const MAX_GIVEN_COMPARED = 4;
const MAX_TWINS_COMPARED = 8;

// It never rounds an estimate up to certainty or down to nothing.
function percent(probability) {
  if (probability >= 0.995) return ">99%";
  return probability <= 0.005 ? "<1%" : `${Math.round(probability * 100)}%`;
}

// A thumbnail gives way once it is on the screen, and stays if the preview is not there.
const previewLoader = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    previewLoader.unobserve(target);
    element("img", { onload: () => (target.src = target.dataset.preview), src: target.dataset.preview });
  }
});

// The page's own thumbnail. If it has none, or one too small, the preview beside the page follows.
function pictureOf(row, large = false) {
  const number = pictureNumber.get(row);
  const missing = (textContent) => element("span", { className: "missing", textContent });
  if (!audit.pictured.length) return element("span", { className: "row-number" }, `Row ${row}`);
  if (number === undefined) return missing("No picture: nothing was found about this image");
  if (!audit.previews[number]) return missing("Image moved, changed or unreadable");
  const preview = `${audit.previewFolder}/${audit.previews[number]}`;
  const image = element("img", { alt: "" });
  image.onload = () => {
    const side = Math.max(image.naturalWidth, image.naturalHeight);
    image.classList.toggle("tiny", side <= TINY_SIDE);
    if (image.src.startsWith("data:") && side > TINY_SIDE && (large || side < SHARP_SIDE)) {
      image.dataset.preview = preview;
      previewLoader.observe(image);
    }
  };
  image.onerror = () => image.replaceWith(missing(`Needs the ${audit.previewFolder} folder beside this page`));
  const type = preview.endsWith(".png") ? "png" : "jpeg";
  image.src = thumbnails[number] ? `data:image/${type};base64,${thumbnails[number]}` : preview;
  return image;
}

function tagsOf(row) {
  const group = twinGroupOf.get(row);
  return [
    probablyWrong.has(row) && "probably wrong",
    outliers.has(row) && "outlier",
    group && `twin group ${group.number}`,
    group?.conflicting && "labels conflict",
    group?.crosses_splits && "across splits",
    audit.split && (group?.crosses_splits || audit.split[row] !== "train") && audit.split[row],
    checkedEarlier.has(row) && "checked earlier",
    excludedEarlier.has(row) && "excluded earlier",
  ].filter(Boolean);
}

function makeCard(row, large = false) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => card.querySelector(selector);
  card.dataset.row = row;
  card.setAttribute("aria-label", audit.files[row]);
  card.classList.toggle("flagged", flagged.has(row));
  part(".picture").append(pictureOf(row, large));
  part(".tags").append(...tagsOf(row).map((tag) => element("span", {}, tag)));
  part(".file").textContent = audit.files[row];
  part("[data-action=keep] b").textContent = givenText(row);
  part("[data-action=accept] b").textContent = audit.classes[audit.offered[row]];
  // The model's odds are too low for a label that it only disputes, so it gives none there.
  if (probablyWrong.has(row) || !flagged.has(row)) {
    part("[data-action=accept] span").textContent = `${percent(audit.confidence[row] / 1000)} likely`;
  }
  // In the viewer a gap is left, so that no button moves under the pointer from card to card.
  const drop = (button) => (large ? button.classList.add("gap") : button.remove());
  if (!hasOffer(row)) drop(part("[data-action=accept]"));
  if (!audit.given[row].length) drop(part("[data-action=clear]"));
  if (!state.rivals.has(row) && state.view.kind !== "conflicts") part("[data-action=theirs]").remove();
  return card;
}

const rowOf = (card) => Number(card.dataset.row);

// The button that stands for a row's decision.
function buttonOf(row) {
  const index = classOf(row);
  if (index === undefined) return state.decisions.get(row);
  if (isOnlyGiven(row, index)) return "keep";
  return index === audit.offered[row] ? "accept" : "other";
}

function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

function fateOf(row) {
  const group = twinGroupOf.get(row);
  if (!group || state.view.kind !== "twins") return "";
  if (keeperOf(group) === undefined) return "no copy stays";
  return isExcluded(row) ? "excluded" : isSpare(row) ? "spare" : "stays";
}

function drawCard(card, checked) {
  const row = rowOf(card);
  const [pressed, isCurrent, fate] = [buttonOf(row), row === currentRow(), fateOf(row)];
  card.classList.toggle("current", isCurrent);
  card.classList.toggle("decided", pressed !== undefined);
  card.classList.toggle("excluded", isExcluded(row));
  card.tabIndex = isCurrent ? 0 : -1;
  for (const button of all("[data-action]", card)) {
    button.setAttribute("aria-pressed", button.dataset.action === pressed);
    if (button.dataset.action !== "theirs") continue;
    button.disabled = !state.rivals.has(row);
    setText(button.lastChild, button.disabled ? "settled" : choiceText(row, state.rivals.get(row)));
  }
  setText(card.querySelector("[data-action=other]"), pressed === "other" ? audit.classes[classOf(row)] : "Other…");
  setText(card.querySelector(".fate"), fate);
  card.querySelector(".fate").dataset.fate = fate;
  // Until a spot check has calibrated them, only the high scores can be taken at their word.
  const isKnown = audit.given[row].length && !isSettled(row) && (checked || probablyWrong.has(row));
  const wrong = checked ? calibrated(checked, logOdds[row]) : expit(logOdds[row]);
  setText(card.querySelector("[data-action=keep] span"), isKnown ? `${percent(wrong)} wrong` : "");
}

function comparison(title, name, rows) {
  const pictures = rows.map((row) =>
    element("div", { className: "picture", title: audit.files[row] }, pictureOf(row)),
  );
  return element(
    "figure",
    { className: "comparison" },
    element("figcaption", {}, `${title} `, element("b", {}, name)),
    ...(pictures.length ? pictures : [element("p", { className: "note" }, "No sure example.")]),
  );
}

function examplesOf(row, index, title) {
  const twins = twinGroupOf.get(row)?.rows ?? [row];
  return comparison(title, audit.classes[index], audit.examples[index].filter((other) => !twins.includes(other)));
}

function comparisonsOf(row) {
  const [given, offered] = [audit.given[row], audit.offered[row]];
  const figures = [...new Set([...given.slice(0, MAX_GIVEN_COMPARED), offered])].map((index) => {
    const title = index !== offered ? "Given" : given.includes(index) ? "Given and suggested" : "Suggested";
    return examplesOf(row, index, `${title}:`);
  });
  const twins = twinGroupOf.get(row)?.rows.filter((other) => other !== row);
  if (!twins) return figures;
  return [comparison("Twins:", count(twins.length), twins.slice(0, MAX_TWINS_COMPARED)), ...figures];
}
