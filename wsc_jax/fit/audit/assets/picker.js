// Choosing any class: the likeliest and the lately chosen come first, and typing narrows the list.

const MAX_RECENT = 4;
const MAX_LISTED = 300;
const picker = byId("picker");

const wordsOf = (text) => plain(text).match(/\p{L}+|\p{N}+/gu)?.map((word) => word.replace(/^0+(?=\d)/, "")) ?? [];
const squashed = (text) => plain(text).replace(/[^\p{L}\p{N}]/gu, "");
const spellings = audit.classes.map((name) => ({ name, lower: plain(name), bare: squashed(name), words: wordsOf(name) }));

// The classes that fit, the best first. The order follows from the text alone, so that the same
// keys always choose the same class.
function classesLike(text) {
  const [lower, bare, words] = [plain(text), squashed(text), wordsOf(text)];
  const parts = lower.split(/\s+/).map((part) => [part, squashed(part)]);
  const fits = [
    (one) => one.name === text,
    (one) => one.lower === lower,
    (one) => bare && one.bare === bare,
    (one) => words.every((word) => one.words.includes(word)),
    (one) => one.bare.startsWith(bare),
    (one) => words.every((word) => one.words.some((own) => own.startsWith(word))),
    () => true,
  ];
  const holds = (one) => parts.every(([part, letters]) => (letters ? one.bare.includes(letters) : one.lower.includes(part)));
  return spellings
    .flatMap((one, index) => (holds(one) ? [{ index, rank: fits.findIndex((fit) => fit(one)), size: one.name.length }] : []))
    .sort((a, b) => a.rank - b.rank || a.size - b.size)
    .map(({ index }) => index);
}

function classOptions(row, text) {
  // The spot check gives no hint. Elsewhere the card has a button for the suggestion.
  const offered = isSpotCheck() ? undefined : audit.offered[row];
  const likeliest = isSpotCheck() ? [] : (audit.likeliest[row] ?? []);
  const onCard = (index) => index === offered || isOnlyGiven(row, index);
  const [likely, recent] = [likeliest, state.recentClasses].map((list) => list.filter((index) => !onCard(index)));
  const hint = (index) => {
    if (onCard(index)) return isOnlyGiven(row, index) ? "given" : "suggested";
    return likely.includes(index) ? "next likeliest" : recent.includes(index) ? "recent" : "";
  };
  const classes = text ? classesLike(text) : [...new Set([...likely, ...recent, ...audit.classes.keys()])];
  return classes.slice(0, MAX_LISTED).map((index) => {
    const option = element("li", { id: `class-${index}`, value: index }, audit.classes[index]);
    option.setAttribute("role", "option");
    option.dataset.hint = hint(index);
    return option;
  });
}

const selectedOption = () => byId("picker-list").querySelector("[aria-selected]");

function selectOption(option) {
  if (!option) return;
  selectedOption()?.removeAttribute("aria-selected");
  option.setAttribute("aria-selected", true);
  option.scrollIntoView({ block: "nearest" });
  byId("picker-search").setAttribute("aria-activedescendant", option.id);
}

function listOptions() {
  byId("picker-list").replaceChildren(...classOptions(currentRow(), byId("picker-search").value.trim()));
  selectOption(byId("picker-list").firstElementChild);
}

let typedInPicker = false; // Until then, the key that opened it may still be held.

function drawPicker() {
  if (picker.open === Boolean(state.picking)) return;
  if (picker.open) return picker.close();
  byId("picker-image").replaceChildren(
    element("div", { className: "picture" }, pictureOf(currentRow(), true)),
    element("bdi", { className: "file" }, audit.files[currentRow()]),
  );
  byId("picker-search").value = "";
  typedInPicker = false;
  picker.showModal();
  listOptions();
}

byId("picker-search").oninput = listOptions;
picker.onclose = () => {
  if (state.picking && !picker.open) perform("pick");
};
picker.onclick = ({ target, detail }) => {
  if (detail > 1) return; // the second half of the double click that opened it
  if (target === picker) perform("pick");
  else if (target.closest("li")) perform("pick", target.closest("li").value);
};
picker.onkeydown = (event) => {
  event.stopPropagation();
  if (event.isComposing) return;
  typedInPicker ||= !event.repeat;
  const command = {
    Enter: () => selectedOption() && perform("pick", selectedOption().value),
    Escape: () => perform("pick"),
    ArrowDown: () => selectOption(selectedOption()?.nextElementSibling),
    ArrowUp: () => selectOption(selectedOption()?.previousElementSibling),
  }[event.key];
  if (command || !typedInPicker) event.preventDefault();
  if (typedInPicker) command?.();
};
