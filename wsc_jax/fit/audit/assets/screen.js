// What is on the screen, and how the current card is brought there.

import { all, byId } from "./dom.js";
import { currentRow, isOneByOne, state } from "./state.js";

const MARGIN = 8;
const tabOf = () => (state.view.kind === "spot" ? "spot" : "label");

export function currentCard() {
  if (currentRow() === undefined) return null;
  if (state.enlarged) return byId("enlarged").firstElementChild;
  return isOneByOne() ? byId(`${tabOf()}-card`) : byId("cards").querySelector(".current");
}

// Only for screen readers and the Tab key. No action asks where the focus is.
export function focusCurrent() {
  if (state.picking) return;
  const target = currentCard() ?? (state.enlarged ? byId("viewer") : null);
  if (target) target.focus({ preventScroll: true });
  else document.activeElement.blur();
}

// The part of the window that neither the bar nor the pager covers.
function clearBand() {
  const covers = [document.querySelector(".bar"), byId("notice")].map((one) => one.getBoundingClientRect().bottom);
  const pager = isOneByOne() ? innerHeight : byId("list-pager").getBoundingClientRect().top;
  return { top: Math.max(...covers, 0), bottom: Math.min(pager, innerHeight) };
}

const isWithin = ({ top, bottom }, band) => top >= band.top - 1 && bottom <= band.bottom + 1;

// All of the card. One that is too tall for the window must fill it, from its top.
export function isInView(card) {
  const [{ top, bottom }, band] = [card.getBoundingClientRect(), clearBand()];
  return isWithin({ top, bottom: top <= band.top + MARGIN + 1 ? top : bottom }, band);
}

// If the card is too tall for the window, its top is shown.
export function reveal() {
  const card = currentCard() ?? (isOneByOne() ? byId(`${tabOf()}-end`) : byId("cards").lastElementChild);
  const { top, bottom } = card.getBoundingClientRect();
  const pager = !isOneByOne() && getComputedStyle(byId("list-pager")).position === "sticky";
  const floor = innerHeight - (pager ? byId("list-pager").offsetHeight : 0);
  scrollBy(0, Math.min(Math.max(bottom + MARGIN - floor, 0), top - MARGIN - clearBand().top));
}

const shownParts = new WeakSet();

// A card has been seen once all of its picture, its label and its suggestion have been in view.
export function newlySeen() {
  if (isOneByOne() || state.enlarged || state.picking || document.hidden) return [];
  const band = clearBand();
  const wasShown = (part) => {
    if (isWithin(part.getBoundingClientRect(), band)) shownParts.add(part);
    return shownParts.has(part);
  };
  return all("#cards .card")
    .filter((card) => !state.seen.has(Number(card.dataset.row)) && card.querySelector("img")?.naturalWidth)
    .filter((card) => all(".picture, :scope > button", card).map(wasShown).every(Boolean));
}
