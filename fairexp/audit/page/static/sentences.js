// The words that change with the sliders. They are only ever set as text, never as HTML.

const MAX_GROUPS_IN_A_SENTENCE = 4;

const quoted = (name) => `“${name}”`;
const people = (number) => ({ 0: "no one", 1: "1 person" })[count(number)] ?? `${count(number)} people`;
const lamText = (lam) => plain(lam, 3);

const REMEDIES = {
  repair: {
    title: "Repair",
    value: (setting) => (setting.value ? wholePercent(setting.value) : "none"),
    opening: (setting) => `With ${wholePercent(setting.value)} repair`,
    choice: (name) => `Repair the data by ${name}`,
  },
  thresholds: {
    title: "Equal leniency",
    value: (setting) => (setting.value === null ? "unchanged" : wholePercent(setting.value)),
    opening: (setting) => `With cut-offs for a false-positive rate of ${wholePercent(setting.value)}`,
    choice: (name) => `Equalise the false-positive rate by ${name}`,
  },
  training: {
    title: "Training with a penalty",
    value: (setting) => `penalty ${lamText(setting.value)}`,
    opening: (setting) => `With a penalty of ${lamText(setting.value)}`,
    choice: (name) => `Use a model trained with a penalty (gaps by ${name})`,
  },
};

const STATUSES = {
  constant: "Nearly everyone gets the same decision at this setting, so a small gap here says nothing.",
  degenerate: "Training broke down at this setting (it is degenerate), so this model cannot be trusted.",
  not_converged: "Training did not converge at this setting, so this model may not be what its penalty promises.",
};

const STAND_IN = "This was measured on a stand-in, a standard model, as the audited one could not be trained again here.";

const LEGAL =
  "This choice needs each person’s group when the decision is made, and treats people differently by it. " +
  "That can be unlawful. Take legal advice first.";

// A share selected that differs by more than this is no like-for-like comparison.
const OTHER_SHARE = 0.02;

const faultOf = (setting) => (setting.status === "ok" ? "" : (STATUSES[setting.status] ?? setting.status));

function flagOf({ attribute, setting }) {
  const more = setting.selected - attribute.audited.selected;
  const share = `This selects ${more > 0 ? "more" : "fewer"} people than now, which by itself changes the cost and the ratio.`;
  return faultOf(setting) || (Math.abs(more) > OTHER_SHARE ? share : "");
}

function auditedCostSentence() {
  const audited = report.audited;
  const [cost, low, high] = costOf(audited);
  const mistakes = (label) => people(everyone(audited, { label, after: 1 - label }));
  return (
    `The model wrongly says ${report.words.positive} of ${mistakes(0)}, and wrongly ${report.words.negative} of ` +
    `${mistakes(1)}. Its ${count(everyone(audited))} decisions cost ${money(cost)} in all ` +
    `(likely ${money(low)} to ${money(high)}).`
  );
}

function gainsAndLosses(attribute, setting) {
  const groups = groupsAt(attribute, setting).map((each) => ({ ...each, gain: Math.round(each.gain), lose: Math.round(each.lose) }));
  const verb = (number, stem) => stem + (count(number) === "1" ? "s" : "");
  const some = (number, stem) => `${number ? count(number) : "none"} ${verb(number, stem)} it`;
  const first = (gain, lose, where) =>
    `${people(gain)} ${where} ${verb(gain || 1, "gain")} ${report.words.wanted} and ${some(lose, "lose")}`;
  const later = ({ name, gain, lose }) => `in ${quoted(name)}, ${some(gain, "gain")} and ${some(lose, "lose")}`;
  if (groups.length <= MAX_GROUPS_IN_A_SENTENCE) {
    const [head, ...rest] = groups;
    return [first(head.gain, head.lose, `in ${quoted(head.name)}`), ...rest.map(later)].join("; ");
  }
  const byNet = [...groups].sort((one, other) => other.gain - other.lose - (one.gain - one.lose));
  const total = (key) => sum(groups.map((group) => group[key]));
  const ends = `At the two ends: ${later(byNet[0])}; ${later(byNet.at(-1))}`;
  return `${first(total("gain"), total("lose"), "in all")}. ${ends}`;
}

function costSentence(setting) {
  const [change, low, high] = costChange(setting);
  const cost = costOf(report.audited)[0] + change;
  const course =
    money(change) === money(0)
      ? `stays at ${money(cost)}`
      : `${change > 0 ? "rises" : "falls"} by ${money(Math.abs(change))}, to ${money(cost)}`;
  const chance = low < 0 && high > 0 ? ", which could be chance" : "";
  const doubt = low < high ? ` (likely change: ${signedMoney(low)} to ${signedMoney(high)}${chance})` : "";
  const pooled = setting.pooled && ` One cut-off for everyone, at the same rate, would cost ${money(costOf(setting.pooled)[0])}.`;
  return `The cost ${course}${doubt}.${pooled ?? ""}`;
}

function remedySentence({ attribute, kind, setting, unchanged, unrepaired }) {
  if (unchanged) return `Nothing is changed, and the decisions cost ${money(costOf(setting)[0])}.`;
  const [then, now] = [setting, attribute.audited].map((each) => percent(each.selected));
  const selected = `In all, ${then} then get it, ${then === now ? "as" : `against ${now}`} now.`;
  const alone = unrepaired
    ? ` With no repair, the standard model would cost ${money(costOf(unrepaired)[0])}, at a ratio of ${ratio(unrepaired.ratio[0])}.`
    : "";
  return `${REMEDIES[kind].opening(setting)}, ${gainsAndLosses(attribute, setting)}. ${selected} ${costSentence(setting)}${alone}`;
}

function alternativeSentence(model) {
  const measured = `On ${people(everyone(model))} who played no part in making it, the ratio is ${ratio(model.pair[0])}`;
  return `${model.loser} ${measured} and the accuracy ${percent(model.accuracy[0])}. ${costSentence(model)}`;
}

/** A measure's value, and the line under it. The findings have the audited ranges, and one number has one range. */
function measureTexts(name, { attribute, setting, unchanged }) {
  const { of, write, unit = "" } = MEASURES[name];
  const [value, low, high] = of(setting);
  if (value === null) return [UNDEFINED, "no such people"];
  if (unchanged) return [write(value) + unit, "as audited"];
  return [write(value) + unit, name === "selected" ? `now ${percent(attribute.audited.selected)}` : `likely ${write(low)} to ${write(high)}`];
}
