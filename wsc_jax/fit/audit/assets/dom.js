// Small helpers for the document, and for numbers as text.

export const byId = (id) => document.getElementById(id);
export const all = (selector, root = document) => [...root.querySelectorAll(selector)];

export function element(tag, { dataset, ...properties } = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.dataset, dataset);
  made.append(...children);
  return made;
}

export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

// Fills `parent` afresh only if `key` has changed, so that pictures do not flicker.
export function fillOnce(parent, key, children) {
  const text = JSON.stringify(key);
  if (parent.filledFor === text) return;
  parent.filledFor = text;
  parent.replaceChildren(...children());
}

const WHOLE_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" });
export const count = (number) => WHOLE_NUMBER.format(number);
export const share = (rate) => `${(100 * rate).toFixed(1)}%`;

// It never rounds an estimate up to certainty or down to nothing.
export function percent(probability) {
  if (probability >= 0.995) return ">99%";
  return probability <= 0.005 ? "<1%" : `${Math.round(probability * 100)}%`;
}

// For searching: without case or accents.
export const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
