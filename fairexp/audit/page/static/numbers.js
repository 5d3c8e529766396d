// What follows from a setting's counts and the cost matrix, and how numbers are written.
// A setting's `changes` counts people by group, true label, decision before and decision after.

const byId = (id) => document.getElementById(id);
const element = (tag, text, more = {}) => Object.assign(document.createElement(tag), { textContent: text }, more);

const report = JSON.parse(byId("payload").textContent);
const costs = report.costs.map((row) => [...row]);

const BOTH = [0, 1];
const Z_95 = 1.959964;
const UNDEFINED = "undefined";

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** People in one group's table who match; a key that is left out matches both values. */
function tally(table, { label, before, after } = {}) {
  const either = (value) => (value === undefined ? BOTH : [value]);
  return sum(either(label).flatMap((y) => either(before).flatMap((b) => either(after).map((a) => table[y][b][a]))));
}

const everyone = (setting, match) => sum(setting.changes.map((table) => tally(table, match)));

/** The total of `amount(label, before, after)` over all people, with a normal 95% interval. */
function totalOver(setting, amount) {
  const kinds = BOTH.flatMap((label) => BOTH.flatMap((before) => BOTH.map((after) => ({ label, before, after }))));
  const [sizes, amounts] = [kinds.map((kind) => everyone(setting, kind)), kinds.map(amount)];
  const dot = (values) => sum(values.map((value, place) => value * amounts[place]));
  const total = dot(sizes);
  const mean = total / everyone(setting);
  const variance = setting.covariance
    ? dot(setting.covariance.map(dot))
    : sum(sizes.map((people, place) => people * (amounts[place] - mean) ** 2));
  const margin = Z_95 * Math.sqrt(Math.max(variance, 0));
  return [total, total - margin, total + margin];
}

const costOf = (setting) => totalOver(setting, ({ label, after }) => costs[label][after]);

// The same people are decided twice, so the change is known far better than either total.
// What was measured on some of the people is scaled up to all, so that every cost has the same base.
const costChange = (setting) =>
  totalOver(setting, ({ label, before, after }) => (setting.scale ?? 1) * (costs[label][after] - costs[label][before]));

/** Each group that has people in it, with its gains, its losses and its shares of the wanted decision. */
function groupsAt(attribute, setting) {
  const wanted = report.wanted;
  const rows = setting.changes.map((table, code) => {
    const [fpr, tpr] = setting.rates.slice(1).map((rates) => rates[code] ?? null);
    const [ofBad, ofGood] = wanted ? [fpr, tpr] : [tpr, fpr].map((rate) => (rate === null ? null : 1 - rate));
    const people = tally(table);
    return {
      name: attribute.groups[code],
      people,
      gain: tally(table, { before: 1 - wanted, after: wanted }),
      lose: tally(table, { before: wanted, after: 1 - wanted }),
      before: attribute.audited.rates[0][code] ?? tally(table, { before: wanted }) / people,
      after: setting.rates[0][code] ?? tally(table, { after: wanted }) / people,
      ofBad,
      ofGood,
    };
  });
  return rows.filter((row) => row.people > 0);
}

/** The same shares for the groups of every other attribute and intersection. */
function otherGroupsAt(attribute, setting) {
  const rows = attribute.others.flatMap(([title, names], place) =>
    names.map((name, code) => ({ name: `${name}, by ${title}`, before: attribute.audited.others[place][code], after: setting.others[place][code] })),
  );
  return rows.filter((row) => row.before !== null);
}

// Ties go to the even digit, as in Python, so that a number reads the same wherever the page shows it.
const fixed = (value, digits) =>
  value
    .toLocaleString("en-US", {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      roundingMode: "halfEven",
    })
    .replace(/^-(?=[0.]*$)/, "")
    .replace("-", "−");

const orUndefined = (write) => (value) => (value === null ? UNDEFINED : write(value));
const count = (value) => fixed(value, 0);
const plain = (value, digits = 15) => value.toLocaleString("en-US", { useGrouping: false, maximumSignificantDigits: digits });
const percent = orUndefined((share) => `${fixed(100 * share, 1)}%`);
const wholePercent = (share) => `${fixed(100 * share, 0)}%`;
const points = orUndefined((difference) => fixed(100 * difference, 1));
// A ratio just under four-fifths is never rounded up to it.
const ratio = orUndefined((value) =>
  value >= 0.795 && value < 0.8 ? fixed(Math.floor(value * 1000) / 1000, 3) : fixed(value, 2),
);

/** As many decimals as the smallest cost needs, and none when all four are whole. */
function money(value) {
  const fractions = costs.flat().filter((cost) => !Number.isInteger(cost));
  const digits = fractions.map((cost) => Math.max(2, 1 - Math.floor(Math.log10(Math.abs(cost)))));
  return fixed(value, Math.min(8, Math.max(0, ...digits)));
}

const signedMoney = (value) => (value > 0 ? "+" : "") + money(value);

const gapMeasure = (rate) => ({ of: (setting) => setting.gaps[rate], write: points, unit: " points", scale: 100 });

/** Each measure gives a value with its interval. `mark` is a line to read it against. */
const MEASURES = {
  cost: { of: costOf, write: money, ticks: ",~r" },
  ratio: { of: (setting) => setting.ratio, write: ratio, mark: [0.8, "four-fifths"] },
  ber: { of: (setting) => setting.ber, write: percent, ticks: ".0%", mark: [0.5, "a coin"] },
  accuracy: { of: (setting) => setting.accuracy, write: percent, ticks: ".1~%" },
  selected: { of: ({ selected }) => [selected, selected, selected], write: percent, ticks: ".0%" },
  selection_rate: gapMeasure("selection_rate"),
  fpr: gapMeasure("fpr"),
  tpr: gapMeasure("tpr"),
};
