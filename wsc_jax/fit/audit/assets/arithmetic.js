// The figures of a spot check, from numbers alone. `checkedRate` repeats estimator/spot_check.py, which
// explains it, and gives the fields of its `CheckedRate`.

const Z = 1.96;
const [PRIOR, STIFFNESS] = [[1, 0], [1 / 0.5 ** 2, 1 / 2 ** 2]];
const LEAST_SLOPE = 0.05;
const NEWTON_STEPS = 20;

export const expit = (x) => 1 / (1 + Math.exp(-x));
export const sum = (items, term) => items.reduce((total, item) => total + term(item), 0);
export const calibrated = ({ slope, shift }, x) => expit(slope * x + shift);
const clip = (value, least, most) => Math.min(Math.max(value, least), most);

// The key after the last row is null if the draw holds every row.
export function drawChances({ weights, keys }, reached) {
  return weights.slice(0, reached).map((weight) => Math.min(weight * (keys[reached] ?? Infinity), 1));
}

function calibration(answers) {
  let [slope, shift] = PRIOR;
  for (let round = 0; round < NEWTON_STEPS; round++) {
    const points = answers.map(({ x, seen }) => ({ x, seen, p: calibrated({ slope, shift }, x) }));
    const [xx, xy, yy] = [2, 1, 0].map((power) => sum(points, ({ x, p }) => x ** power * p * (1 - p)));
    const [a, b] = [xx + STIFFNESS[0], yy + STIFFNESS[1]];
    const bySlope = sum(points, ({ x, seen, p }) => x * (seen - p)) - STIFFNESS[0] * (slope - PRIOR[0]);
    const byShift = sum(points, ({ seen, p }) => seen - p) - STIFFNESS[1] * (shift - PRIOR[1]);
    const step = [b * bySlope - xy * byShift, a * byShift - xy * bySlope].map((part) => part / (a * b - xy ** 2));
    const damping = Math.max(...points.map(({ x }) => Math.abs(x * step[0] + step[1]) / 2), 1);
    slope += step[0] / damping;
    shift += step[1] / damping;
  }
  return { slope: Math.max(slope, LEAST_SLOPE), shift };
}

// A round of review has:
//   logOdds  of each row's label being wrong
//   labels   how many there are
//   open     the rows that could be drawn
//   drawn    those of them that were reached, mapped to their chances
//   wrong    a labeled row, mapped to 1, 0 or NaN
//   removed  the open rows that were excluded or cleared with no word on their label
function tally({ open, wrong, removed }) {
  const known = open.filter((row) => wrong.get(row) >= 0);
  return {
    found: sum([...wrong.values()], (seen) => seen === 1),
    openFound: sum(known, (row) => wrong.get(row)),
    unchecked: open.length - known.length - removed.length,
  };
}

// The errors that went with the removed labels: the estimate, and what to take off each end.
function errorsRemoved({ logOdds, removed, drawn }, line) {
  const expected = (rows) => sum(rows, (row) => calibrated(line, logOdds[row]));
  const others = removed.filter((row) => !drawn.has(row));
  const [likely, size] = [expected(others), others.length];
  return [expected(removed), Math.min(likely + Math.sqrt(size), size), likely + removed.length - size];
}

function errorsLeft(totals, found, taken, unchecked) {
  const [left, least, most] = totals.map((total, end) => clip(total - found - taken[end], 0, unchecked));
  return [left, Math.min(least, left), Math.max(most, left)];
}

// Null until a drawn row has an answer.
export function checkedRate(round) {
  const { logOdds, labels, open, drawn, wrong, removed } = round;
  const sample = [...drawn].map(([row, chance]) => ({ chance, x: logOdds[row], seen: wrong.get(row) ?? NaN }));
  const answers = sample.filter(({ seen }) => !Number.isNaN(seen));
  if (!answers.length) return null;
  const line = calibration(answers);
  const scale = (open.length - sample.length) / Math.max(sum(sample, ({ chance }) => 1 / chance - 1), 1e-12);
  for (const one of sample) {
    one.guess = calibrated(line, one.x);
    one.standsFor = (1 / one.chance - 1) * scale;
    one.leverage = one.standsFor * (one.standsFor + 1);
  }
  const errors = sum(open, (row) => calibrated(line, logOdds[row]));
  const { found, openFound, unchecked } = tally(round);
  const settled = found - openFound + errors - sum(sample, ({ guess }) => guess);
  const total = (ifSkipped) =>
    settled +
    sum(sample, ({ seen, guess, standsFor }) => {
      const outcome = Number.isNaN(seen) ? (ifSkipped ?? guess) : seen;
      return outcome + standsFor * (outcome - guess);
    });
  const reach = (ifSkipped, movable, mass) => {
    const miss = ({ seen, guess }) => (Number.isNaN(seen) ? ifSkipped : seen) - guess;
    const variance = sum(sample, (one) => one.leverage * (one.guess * (1 - one.guess) + miss(one) ** 2)) / 2;
    const linear = (Z ** 2 * sum(sample, (one) => one.leverage * movable(one) * (2 * movable(one) - 1))) / mass;
    const square = 1 + (Z ** 2 * sum(sample, (one) => one.leverage * movable(one) ** 2)) / mass ** 2;
    return (linear + Math.sqrt(linear ** 2 + 4 * square * Z ** 2 * variance)) / (2 * square);
  };
  const low = answers.some(({ seen }) => seen) ? total(0) - reach(0, ({ guess }) => guess, Math.max(errors, 1e-9)) : 0;
  const high = total(1) + reach(1, ({ guess }) => 1 - guess, Math.max(open.length - errors, 1e-9));
  const totals = [total(), low, high].map((wrongs) => clip(wrongs, found, found + unchecked + removed.length));
  const [rate, ...interval] = totals.map((wrongs) => wrongs / labels);
  const remaining = errorsLeft(totals, found, errorsRemoved(round, line), unchecked);
  const [answered, skipped] = [answers.length, sample.length - answers.length];
  return { rate, interval, labels, answered, skipped, found, ...line, unchecked, remaining };
}

// The figures of all rounds so far, from the `earlier` ones' and from `own`, this round's `checkedRate`.
// Either may be null. The rate stays about the labels as they were before the first round.
export function overRounds(earlier, own, round) {
  if (!earlier) return own;
  const { found: foundNow, openFound, unchecked } = tally(round);
  const found = earlier.found + foundNow;
  const taken = errorsRemoved({ ...round, drawn: new Map() }, own ?? { slope: 1, shift: 0 });
  let remaining = errorsLeft(earlier.remaining, openFound, taken, unchecked);
  let totals = [earlier.rate, ...earlier.interval].map((rate) => rate * earlier.labels);
  let more = {};
  if (own) {
    remaining = pooled(remaining, own.remaining, own.answered / (own.answered + earlier.answered));
    const gone = Math.max(totals[0] - earlier.remaining[0], earlier.found) + foundNow + taken[0];
    totals = remaining.map((left) => gone + left);
    more = {
      answered: earlier.answered + own.answered,
      skipped: earlier.skipped + own.skipped,
      // This round's scores were calibrated by the earlier line.
      slope: own.slope * earlier.slope,
      shift: own.slope * earlier.shift + own.shift,
    };
  }
  const [rate, ...interval] = totals.map((total) => clip(total, found, earlier.labels) / earlier.labels);
  return { ...earlier, ...more, rate, interval, found, unchecked, remaining };
}

// Two draws are independent, so their upper margins add as squares. A lower one may have been cut off
// at zero, so the lower ends are only averaged.
function pooled(first, second, weight) {
  const [left, least] = [0, 1].map((end) => (1 - weight) * first[end] + weight * second[end]);
  return [left, least, left + Math.hypot((1 - weight) * (first[2] - first[0]), weight * (second[2] - second[0]))];
}

// After labels have been added that no check has seen. Each may be right or wrong.
export function withAdded(checked, added) {
  const [left, least, most] = checked.remaining;
  const rate = checked.unchecked ? left / checked.unchecked : checked.rate;
  return { ...checked, unchecked: checked.unchecked + added, remaining: [left + added * rate, least, most + added] };
}

// Wilson's 95% interval of a share.
export function shareInterval(hits, tries) {
  const margin = Z * Math.sqrt((hits * (tries - hits)) / tries + Z ** 2 / 4);
  return [-margin, margin].map((side) => (hits + Z ** 2 / 2 + side) / (tries + Z ** 2));
}
