// The spot check. It shows the given label and nothing that the model thinks.

import { examplesOf } from "./cards.js";
import { audit } from "./data.js";
import { byId, count, fillOnce, setText, share } from "./dom.js";
import { figures } from "./figures.js";
import { drawQuestion } from "./question.js";
import { currentRow, digitClasses, givenOf, givenText, state } from "./state.js";

export function drawSpotCheck() {
  const [row, goal] = [currentRow(), state.listed.length];
  const aim = audit.checkedRate ? "more labels, to narrow the figures" : "labels, and know how many are wrong";
  setText(byId("spot-title"), `Check ${count(goal)} ${aim}`);
  drawQuestion("spot", digitClasses().length ? "Type its class…" : "Choose its class…");
  byId("spot-more").hidden = goal === audit.sections.spot.length;
  setText(byId("spot-more"), `Check ${Math.min(audit.draw.size, audit.sections.spot.length - goal)} more`);
  const hasExamples = row !== undefined && audit.pictured.length;
  fillOnce(byId("spot-examples"), [row, state.names], () => (hasExamples ? [examplesOf(row, givenOf(row)[0], "Others labeled")] : []));
  if (row !== undefined) setText(byId("spot-label"), givenText(row));
  drawResult(goal);
}

function drawResult(goal) {
  const { checked, own, outlook } = figures();
  Object.assign(byId("spot-progress"), { max: goal, value: state.reached });
  byId("spot-waiting").hidden = Boolean(checked);
  byId("spot-result").hidden = !checked;
  const skipped = own?.skipped ?? state.reached;
  byId("spot-skipped").hidden = !skipped;
  setText(byId("spot-skipped").firstElementChild, count(skipped));
  if (!checked) return;
  const { rate, interval, found, remaining } = checked;
  setText(byId("spot-rate"), share(rate));
  setText(byId("spot-interval"), interval.map(share).join(" to "));
  const end = [0.1, 0.25, 0.5, 1].find((most) => interval[1] <= most);
  const at = (value) => `${(100 * value) / end}%`;
  byId("spot-scale").style.cssText = `--low: ${at(interval[0])}; --high: ${at(interval[1])}; --rate: ${at(rate)}`;
  byId("spot-scale").dataset.end = `${100 * end}%`;
  const [left, least, most] = remaining.map(count);
  setText(byId("spot-left"), `You have found ${count(found)}. About ${left} are left (${least} to ${most}).`);
  setText(byId("spot-next"), outlook?.suspects ? `The next ${count(outlook.suspects)} suspects would find about ${count(outlook.finds)}.` : "");
}
