// The checked error rate. This repeats estimator/spot_check.py, which explains it.

const Z = 1.96;
const [PRIOR, STIFFNESS] = [[1, 0], [1 / 0.5 ** 2, 1 / 2 ** 2]];
const LEAST_SLOPE = 0.05;
const NEWTON_STEPS = 20;

const expit = (x) => 1 / (1 + Math.exp(-x));
const sum = (items, term) => items.reduce((total, item) => total + term(item), 0);
const calibrated = ({ slope, shift }, x) => expit(slope * x + shift);

// The key after the last row is null if the draw holds every row.
function drawChances({ weights, keys }, reached) {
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

// `open` lists the rows that could be drawn, `drawn` maps those that were reached to their chances,
// and `wrong` maps a labeled row to 1, 0 or NaN. Null until a drawn row has an answer.
function checkedRate({ logOdds, labels, open, drawn, wrong }) {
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
  let [errors, openKnown, openFound] = [0, 0, 0];
  for (const row of open) {
    errors += calibrated(line, logOdds[row]);
    openKnown += wrong.get(row) >= 0;
    openFound += wrong.get(row) === 1;
  }
  const found = sum([...wrong.values()], (seen) => seen === 1);
  const settled = found - openFound + errors - sum(sample, ({ guess }) => guess);
  const total = (ifSkipped) =>
    settled +
    sum(sample, ({ seen, guess, standsFor }) => {
      const outcome = Number.isNaN(seen) ? (ifSkipped ?? guess) : seen;
      return outcome + standsFor * (outcome - guess);
    });
  const variance = sum(sample, ({ seen, guess, leverage }) => leverage * (guess * (1 - guess) + (seen - guess || 0) ** 2)) / 2;
  const reach = (movable, mass) => {
    const linear = (Z ** 2 * sum(sample, (one) => one.leverage * movable(one) * (2 * movable(one) - 1))) / mass;
    const square = 1 + (Z ** 2 * sum(sample, (one) => one.leverage * movable(one) ** 2)) / mass ** 2;
    return (linear + Math.sqrt(linear ** 2 + 4 * square * Z ** 2 * variance)) / (2 * square);
  };
  const low = answers.some(({ seen }) => seen) ? total(0) - reach(({ guess }) => guess, Math.max(errors, 1e-9)) : 0;
  const high = total(1) + reach(({ guess }) => 1 - guess, Math.max(open.length - errors, 1e-9));
  const most = found + open.length - openKnown;
  const [rate, ...interval] = [total(), low, high].map((wrongs) => Math.min(Math.max(wrongs, found), most) / labels);
  return { rate, interval, labels, answered: answers.length, skipped: sample.length - answers.length, found, ...line };
}
