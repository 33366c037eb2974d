// The card of the tabs that ask about one image at a time.

import { largePicture, nameOf } from "./cards.js";
import { all, byId, count, element, fillOnce, setText } from "./dom.js";
import { classOf, currentRow, digitClasses, isOnlyGiven, isReviewed, state } from "./state.js";

// `tab` starts the ids of the card and of what takes its place at the end.
export function drawQuestion(tab, otherText) {
  const [row, card] = [currentRow(), byId(`${tab}-card`)];
  card.hidden = row === undefined;
  byId(`${tab}-end`).hidden = row !== undefined;
  if (row === undefined) return;
  card.dataset.row = row;
  fillOnce(card.querySelector(".picture"), row, () => largePicture(row));
  setText(card.querySelector(".file"), nameOf(row));
  setText(card.querySelector(".place"), `${count(state.position + 1)} of ${count(state.listed.length)}`);
  card.querySelector(".back").disabled = state.position === 0;
  const digits = digitClasses();
  fillOnce(card.querySelector(".classes"), state.names, () =>
    digits.map((action, at) =>
      element("button", { tabIndex: -1, dataset: { action } }, element("kbd", {}, at + 1), element("span", {}, state.names[action])),
    ),
  );
  const index = isReviewed(row) ? classOf(row) : undefined;
  const pressed = index === undefined ? state.decisions.get(row) : digits.includes(index) ? `${index}` : "other";
  for (const button of all("[data-action]", card)) {
    const { action } = button.dataset;
    button.setAttribute("aria-pressed", action === pressed);
    button.disabled = /^\d/.test(action) && isOnlyGiven(row, Number(action));
    if (action === "other") setText(button.lastChild, pressed === "other" ? state.names[index] : otherText);
  }
}
