// The cards, the class picker and the keyboard. Follows decisions.js in one module.

const PAGE_SIZE = 24;
const ACTION_KEYS = { a: "accept", k: "keep", o: "other", c: "clear" };
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const count = (number) => number.toLocaleString("en");
const cards = all(".card");
const choiceOf = (card) => decisions.rows[card.dataset.row];
const undecidedIn = (section) =>
  all(".card", section).filter((card) => choiceOf(card) === undefined);

function actionOf(card) {
  const choice = choiceOf(card);
  if (typeof choice !== "number") return choice;
  return choice === Number(card.dataset.suggested) ? "accept" : "other";
}

function changesLabel(card) {
  const choice = choiceOf(card) ?? "keep";
  const same = choice === "clear" ? card.closest("#blank") : String(choice) === card.dataset.given;
  return choice !== "keep" && !same;
}

function renderCard(card) {
  const action = actionOf(card);
  card.classList.toggle("decided", action !== undefined);
  for (const button of all("button", card)) {
    button.setAttribute("aria-pressed", button.dataset.action === action);
  }
  const other = action === "other" ? audit.classes[choiceOf(card)] : "Other…";
  card.querySelector("[data-action=other]").textContent = other;
}

function render() {
  cards.forEach(renderCard);
  const changed = cards.filter(changesLabel).length;
  const progress = [`${count(Object.keys(decisions.rows).length)} of ${count(cards.length)} decided`];
  let unseen = 0;
  for (const section of all(".review")) {
    const waiting = undecidedIn(section).length;
    const acceptAll = section.querySelector(".accept-all");
    acceptAll.disabled = waiting === 0;
    acceptAll.textContent = waiting ? `Accept all ${waiting} undecided` : "All decided";
    const folded = all(".card[hidden]", section).length;
    const showMore = section.querySelector(".show-more");
    showMore.hidden = folded === 0;
    showMore.textContent = `Show the other ${folded}`;
    const rest = section.querySelector(".accept-rest");
    if (rest) rest.checked = Boolean(decisions.rest[section.id]);
    if (rest?.checked) unseen += Number(rest.dataset.count);
  }
  progress.push(`${count(changed)} changed`);
  if (unseen) progress.push(`${count(unseen)} accepted unseen`);
  byId("progress").textContent = progress.join(" · ");
  byId("undo").disabled = undoStack.length === 0;
  byId("reset").disabled = !unseen && Object.keys(decisions.rows).length === 0;
}

function commit() {
  byId("unsaved").hidden = saveDecisions();
  render();
}

function change(edit, card) {
  undoStack.push({ before: structuredClone(decisions), card });
  edit();
  commit();
}

function undo() {
  const last = undoStack.pop();
  if (!last) return;
  decisions = last.before;
  commit();
  last.card?.focus();
}

function unfold(section) {
  for (const card of all(".card", section)) card.hidden = false;
  render();
}

function move(from, steps) {
  const card = cards[cards.indexOf(from) + steps];
  if (card?.hidden) unfold(card.closest("section"));
  card?.focus();
  card?.scrollIntoView({ block: "nearest" });
}

// A key decides and moves on. A click stays put, and a second click takes the decision back.
async function act(card, action, byKey) {
  let choice = action === "accept" ? Number(card.dataset.suggested) : action;
  if (action === "other") choice = await pickClass(card);
  if (choice === undefined) return;
  const takeBack = !byKey && action !== "other" && choice === choiceOf(card);
  change(() => {
    if (takeBack) delete decisions.rows[card.dataset.row];
    else decisions.rows[card.dataset.row] = choice;
  }, card);
  if (byKey) move(card, 1);
}

function listClasses() {
  const query = byId("picker-search").value.trim().toLowerCase();
  const rank = ({ name }) => (name === query ? 0 : name.startsWith(query) ? 1 : 2);
  const options = audit.classes
    .map((name, index) => ({ name: name.toLowerCase(), index }))
    .filter(({ name }) => name.includes(query))
    .sort((a, b) => rank(a) - rank(b))
    .map(({ index }) => new Option(audit.classes[index], index));
  byId("picker-list").replaceChildren(...options);
  byId("picker-list").selectedIndex = 0;
}

// Resolves to the index of the chosen class, or to undefined.
function pickClass(card) {
  const [picker, search, list] = ["picker", "picker-search", "picker-list"].map(byId);
  byId("picker-image").replaceChildren(...all(".picture, .file", card).map((e) => e.cloneNode(true)));
  search.value = "";
  listClasses();
  picker.showModal();
  return new Promise((resolve) => {
    const finish = (choice) => {
      picker.close();
      resolve(choice);
    };
    const choose = () => list.value !== "" && finish(Number(list.value));
    picker.oncancel = () => resolve(undefined);
    picker.onclick = ({ target }) => {
      if (target === picker) finish(undefined);
      else if (target.matches("option")) choose();
    };
    picker.onkeydown = (event) => {
      event.stopPropagation();
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (event.key === "Enter") choose();
      else if (step && list.options[list.selectedIndex + step]) list.selectedIndex += step;
      if (step || event.key === "Enter") event.preventDefault();
    };
  });
}

function inView(card) {
  const picture = card.querySelector(".picture").getBoundingClientRect();
  return picture.bottom > document.querySelector(".bar").offsetHeight && picture.top < innerHeight;
}

// The number of steps to the card above or below, which may be in another section.
function stepsToNextRow(card, direction) {
  const beyond = cards.filter(
    (other) => !other.hidden && (other.offsetTop - card.offsetTop) * direction > 0,
  );
  const distance = (other) =>
    1000 * Math.abs(other.offsetTop - card.offsetTop) + Math.abs(other.offsetLeft - card.offsetLeft);
  const nearest = beyond.sort((a, b) => distance(a) - distance(b))[0] ?? card;
  return cards.indexOf(nearest) - cards.indexOf(card);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  const focused = document.activeElement.closest(".card");
  const card = focused && inView(focused) ? focused : null;
  const across = { arrowleft: -1, arrowright: 1 }[key];
  const down = { arrowup: -1, arrowdown: 1 }[key];
  if (key === "u") undo();
  // Without a current card in view, the first key only selects one: nothing is decided unseen.
  else if (!card && (across || ACTION_KEYS[key])) cards.find(inView)?.focus();
  else if (card && ACTION_KEYS[key]) act(card, ACTION_KEYS[key], true);
  else if (card && (across || down)) move(card, across ?? stepsToNextRow(card, down));
  else return;
  event.preventDefault();
}

for (const section of all(".review")) {
  for (const card of all(".card", section).slice(PAGE_SIZE)) card.hidden = true;
  section.addEventListener("click", ({ target }) => {
    const button = target.closest("button, input");
    if (button?.dataset.action) act(button.closest(".card"), button.dataset.action, false);
    else if (button?.matches(".show-more")) unfold(section);
    else if (button?.matches(".accept-rest")) change(() => (decisions.rest[section.id] = button.checked));
    else if (button?.matches(".accept-all")) {
      change(() => {
        for (const { dataset } of undecidedIn(section)) {
          decisions.rows[dataset.row] = Number(dataset.suggested);
        }
      });
    }
  });
}
byId("picker-search").addEventListener("input", listClasses);
byId("undo").addEventListener("click", undo);
byId("reset").addEventListener("click", () => {
  if (confirm("Discard every decision on this page?")) change(() => (decisions = noDecisions()));
});
byId("download").addEventListener("click", downloadSheet);
document.addEventListener("keydown", onKey);
// Follow the same page in another tab, so that neither overwrites the other's decisions.
addEventListener("storage", ({ key }) => {
  if (key !== audit.storageKey) return;
  decisions = loadDecisions();
  undoStack.length = 0;
  render();
});
render();
