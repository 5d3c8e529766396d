// The only arithmetic on the page: what decisions cost, under the four amounts that the reader types.
// A setting's `changes` counts people by true label, decision before and decision after.

const report = JSON.parse(byId("payload").textContent);
// By true label and decision. An amount that cannot be read is NaN, and no cost is shown until it is mended.
const costs = report.costs.map((row) => [...row]);
const hasCosts = () => !costs.flat().some(Number.isNaN);

const BOTH = [0, 1];
const KINDS = BOTH.flatMap((label) => BOTH.flatMap((before) => BOTH.map((after) => ({ label, before, after }))));
const Z_95 = 1.959964;
const NO_COST = "No cost is shown until each of the four amounts can be read.";

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** The total of `amount({label, before, after})` over all people, with a normal 95% interval. */
function totalOver(setting, amount) {
  const sizes = setting.changes.flat(2);
  const amounts = KINDS.map(amount);
  const dot = (values) => sum(values.map((value, place) => value * amounts[place]));
  const total = dot(sizes);
  const mean = total / sum(sizes);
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

// Ties go to the even digit, as in Python.
const fixed = (value, digits) =>
  value
    .toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" })
    .replace(/^-(?=[0.]*$)/, "")
    .replace("-", "−");

const plain = (value) => value.toLocaleString("en-US", { useGrouping: false, maximumSignificantDigits: 15 });

/** As many decimals as the smallest cost needs, and none when all four are whole. */
function money(value) {
  const fractions = costs.flat().filter((cost) => !Number.isInteger(cost));
  const digits = fractions.map((cost) => Math.max(2, 1 - Math.floor(Math.log10(Math.abs(cost)))));
  return fixed(value, Math.min(8, Math.max(0, ...digits)));
}

const signedMoney = (value) => (value > 0 ? "+" : "") + money(value);

/** A setting's cost in the shape of the measures that Python gives. */
function costMeasure(setting) {
  if (!hasCosts()) return { values: [null, null, null], text: "not shown", range: "an amount cannot be read" };
  const values = costOf(setting);
  return { values, text: money(values[0]), range: `95% CI ${money(values[1])} to ${money(values[2])}` };
}

const measureOf = (name, setting) => (name === "cost" ? costMeasure(setting) : setting.measures[name]);

function auditedCostSentence() {
  const { text, range } = costMeasure(report.audited);
  return `${report.audited.sentence} ${hasCosts() ? `They cost ${text} in all (${range}).` : NO_COST}`;
}

function costSentence(setting) {
  if (!hasCosts()) return NO_COST;
  const [change, low, high] = costChange(setting);
  const cost = costOf(report.audited)[0] + change;
  const course =
    money(change) === money(0)
      ? `stays at ${money(cost)}`
      : `${change > 0 ? "rises" : "falls"} by ${money(Math.abs(change))}, to ${money(cost)}`;
  const chance = low < 0 && high > 0 ? ", which could be chance" : "";
  const doubt = low < high ? ` (95% CI of the change: ${signedMoney(low)} to ${signedMoney(high)}${chance})` : "";
  const pooled = setting.pooled && ` One cut-off for everyone, at the same rate, would cost ${money(costOf(setting.pooled)[0])}.`;
  return `The cost ${course}${doubt}.${pooled ?? ""}`;
}

function remedySentence({ setting, unchanged, unrepaired }) {
  if (unchanged) return hasCosts() ? `Nothing is changed, and the decisions cost ${money(costOf(setting)[0])}.` : "Nothing is changed.";
  const standIn =
    unrepaired && hasCosts()
      ? ` With no repair, the standard model would cost ${money(costOf(unrepaired)[0])}, at a ratio of ${unrepaired.measures.ratio.text}.`
      : "";
  return `${setting.sentence} ${costSentence(setting)}${standIn}`;
}

const alternativeSentence = (model) => `${model.sentence} ${costSentence(model)}`;
