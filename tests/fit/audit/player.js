// Plays random keys, clicks and filters on the review page. It reports what each was aimed at, by
// what a person would see, and what the page had stored afterwards.
async ({ seed, moves }) => {
  let random = seed * 7919 + 1;
  const below = (size) => (random = (random * 48271) % 2147483647) % size;
  const any = (items) => items[below(items.length)];
  const find = (selector) => document.querySelector(selector);
  const visible = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility({ visibilityProperty: true }));
  const reachable = (selector) => visible(selector).filter((one) => !one.disabled && Boolean(one.closest("dialog")) === find("#viewer").open);
  const rowOf = (one) => (one ? Number(one.closest(".card").dataset.row) : null);
  const work = () => JSON.parse(localStorage[Object.keys(localStorage).find((key) => /^wsc-review-\w+$/.test(key))] ?? "{}");
  const current = () => (find("#viewer").open ? find("#enlarged .card") : visible("#spot-card, #cards .current")[0]);
  const isOnScreen = (card) => {
    const { top, bottom } = card.getBoundingClientRect();
    const ceiling = Math.max(...visible(".bar, #notice").map((one) => one.getBoundingClientRect().bottom));
    const floor = Math.min(innerHeight, ...visible("#list-pager").map((one) => one.getBoundingClientRect().top));
    const fillsTheWindow = top <= ceiling + 9;
    return Boolean(card.closest("dialog")) || (top >= ceiling - 1 && (bottom <= floor + 1 || fillsTheWindow));
  };
  const send = (target, Kind, type, more) => target.dispatchEvent(new Kind(type, { bubbles: true, cancelable: true, ...more }));

  // Both do what the browser would, unless the page prevents it.
  function click(target) {
    if (send(target, MouseEvent, "mousedown", { detail: 1 })) target.closest("button, input, select, [tabindex]")?.focus({ preventScroll: true });
    send(target, MouseEvent, "click", { detail: 1 });
  }
  function press(key) {
    const target = document.activeElement;
    if (send(target, KeyboardEvent, "keydown", { key }) && target.matches("button") && [" ", "Enter"].includes(key)) target.click();
    send(document.activeElement, KeyboardEvent, "keyup", { key });
  }
  function finishPicking(move) {
    if (!find("#picker").open) return move;
    const option = below(4) ? any(visible("#picker li")) : null;
    if (option) click(option);
    else press("Escape");
    return option ? { ...move, action: option.picked, toggles: false, kind: move.toggles ? "pick" : "decide" } : { kind: "look" };
  }

  const decideByKey = () => {
    const spot = visible("#spot").length;
    const keys = spot ? { k: "keep", o: "other", s: "skip", n: "none", x: "exclude", 2: 1 } : { a: "accept", k: "keep", o: "other", c: "clear", x: "exclude" };
    const [key, card] = [any(Object.keys(keys)), current()];
    const row = card && isOnScreen(card) ? rowOf(card) : null;
    press(key);
    return finishPicking({ kind: "decide", row, action: keys[key], toggles: false });
  };
  const decideByClick = () => {
    const button = any(reachable("[data-action]"));
    if (!button) return { kind: "look" };
    const { action } = button.dataset;
    const move = { kind: "decide", row: rowOf(button), action: /\d/.test(action) ? Number(action) : action, toggles: Boolean(button.closest("#cards")) };
    button.scrollIntoView({ block: "center" });
    click(button);
    return finishPicking(move);
  };
  const look = (how) => () => (how(), { kind: "look" });
  const clickAny = (selector) => look(() => reachable(selector).length && click(any(reachable(selector))));
  const setControl = (id, type, value) => {
    if (!reachable(id).length) return;
    click(find(id));
    find(id).value = value;
    send(find(id), Event, type);
  };
  const everShown = new Set();
  const noteShown = () => {
    for (const button of document.querySelectorAll("#cards [data-action=keep]")) {
      const { top, bottom } = button.getBoundingClientRect();
      if (top > 0 && bottom <= innerHeight) everShown.add(rowOf(button));
    }
  };
  const bulk = async () => {
    if (find("#viewer").open) press("Escape");
    if (visible("#spot").length) click(find("#kinds [value=blank]"));
    any(visible("#cards .card"))?.scrollIntoView();
    noteShown();
    await new Promise((done) => setTimeout(done, 220));
    const [button] = reachable("#decide-seen");
    if (!button) return { kind: "look" };
    const promised = Number(button.textContent.match(/\d+/));
    click(button);
    return { kind: "bulk", promised, shown: [...everShown] };
  };
  const players = [
    ...Array(18).fill(decideByKey),
    ...Array(10).fill(decideByClick),
    ...Array(5).fill(() => (press("u"), { kind: "undo" })),
    ...Array(14).fill(look(() => press(any([" ", " ", "Enter", "Escape", "ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"])))),
    ...Array(3).fill(clickAny("#kinds button")),
    ...Array(4).fill(clickAny("#next, #previous, #undecided, #unfilter, #viewer-next, #viewer-previous, #viewer-close, #spot-back")),
    ...Array(2).fill(clickAny("#cards .picture, #cards .file")),
    ...Array(2).fill(look(() => scrollBy(0, below(1600) - 800))),
    look(() => setControl(any(["#given", "#suggested"]), "change", any(["", "", "1", "2"]))),
    look(() => (setControl("#search", "input", any(["", "", "1", "none"])), press("Enter"))),
    bulk,
  ];

  const log = [];
  for (let count = 0; count < moves; count++) {
    noteShown();
    const { reached = 0 } = work();
    const move = await any(players)();
    log.push({
      ...move,
      decisions: work().decisions ?? [],
      checksMore: (work().reached ?? 0) > reached,
      notice: visible("#notice")[0]?.textContent.trim(),
      current: rowOf(current()),
      cards: visible("#cards .card").map(rowOf),
      pressed: visible("#cards .card:has([aria-pressed=true])").map(rowOf),
    });
  }
  return JSON.stringify(log);
}
