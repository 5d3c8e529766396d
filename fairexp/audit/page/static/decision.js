// Record a choice with its reasons. The record is a copy, dated, that no slider or cost changes afterwards.

const form = document.querySelector("#decision form");
const recorded = { decision: null, replaced: null };

const chosenSlider = (sliders) => sliders.find((slider) => slider.input.id === form.elements.choice.value);
const costsText = () => costInputs.map((input) => `${input.dataset.kind}: ${plain(costIn(input))}`).join("; ");

function choiceText({ attribute, kind, setting, unchanged }) {
  const { choice, value } = REMEDIES[kind];
  return `${choice(attribute.name)}: ${unchanged ? "move its slider first" : value(setting)}`;
}

/** What the form and the controls say now, or null while nothing is picked. */
function decisionOf(sliders) {
  const kind = form.elements.choice.value;
  const title = form.querySelector("[name=choice]:checked")?.nextElementSibling.textContent;
  if (kind === "keep") return { kind, title, consequence: report.audited ? auditedCostSentence() : "", needsGroup: report.needsGroup };
  if (kind === "stop") return { kind, title };
  if (kind === "alternative") {
    const model = report.alternatives[form.elements.alternative.value];
    if (!model) return null;
    const { command, needsGroup } = model;
    return { kind, title: `${title}: ${model.title}`, consequence: alternativeSentence(model), command, needsGroup };
  }
  const slider = chosenSlider(sliders);
  if (!slider || slider.unchanged) return null;
  const measures = [...slider.root.querySelectorAll("[data-measure]")].map((figure) => {
    const [value, range] = measureTexts(figure.dataset.measure, slider);
    return `${figure.querySelector("figcaption").firstChild.textContent}: ${value} (${range})`;
  });
  const standIn = slider.kind === "repair" && report.standIn ? STAND_IN : "";
  const consequence = [slider.setting.loser, remedySentence(slider), flagOf(slider), standIn].filter(Boolean).join(" ");
  const needsGroup = slider.kind !== "training" || report.needsGroup;
  return { kind: slider.kind, title: choiceText(slider), consequence, measures, command: slider.setting.command, needsGroup };
}

function record(sliders) {
  const [earlier, now] = [recorded.decision, decisionOf(sliders)];
  if (earlier?.isSaved) recorded.replaced = `${earlier.title}, recorded on ${earlier.date}`;
  const position = chosenSlider(sliders)?.position;
  recorded.decision = now && { ...now, position, costs: costsText(), date: new Date().toLocaleDateString("en-CA") };
}

function showDecision(sliders) {
  const [decision, chosen] = [recorded.decision, chosenSlider(sliders)];
  const hasMoved = Boolean(decision && chosen && chosen.position !== decision.position);
  for (const slider of sliders) {
    const isRecorded = slider === chosen && decision;
    const radio = form.querySelector(`[value="${slider.input.id}"]`);
    radio.disabled = slider.unchanged && !isRecorded;
    radio.nextElementSibling.textContent = isRecorded ? decision.title : choiceText(slider);
    const note = { hidden: !(isRecorded && hasMoved), textContent: `The recorded choice is still “${decision?.title}”.` };
    Object.assign(slider.root.querySelector("[data-recorded]"), note);
  }
  if (form.elements.alternative) form.elements.alternative.hidden = form.elements.choice.value !== "alternative";
  const change = hasMoved ? `Its slider now stands at ${REMEDIES[chosen.kind].value(chosen.setting)}.` : "The costs have been changed.";
  byId("moved").hidden = !hasMoved && !(decision?.consequence && decision.costs !== costsText());
  byId("moved").firstChild.textContent = `${change} The recorded choice has not changed.`;
  byId("moved").querySelector("button").hidden = Boolean(chosen?.unchanged);
  Object.assign(byId("consequence"), { textContent: decision?.consequence ?? "", hidden: !decision?.consequence });
  Object.assign(byId("legal"), { textContent: LEGAL, hidden: !decision?.needsGroup });
  const replaces = recorded.replaced ? ` It replaces: ${recorded.replaced}.` : "";
  Object.assign(byId("recorded-on"), { textContent: `Recorded on ${decision?.date}.${replaces}`, hidden: !decision });
  byId("applying").hidden = !decision?.command;
  byId("command").textContent = decision?.command ?? "";
  for (const hint of form.querySelectorAll("[data-hint]")) hint.hidden = !hint.dataset.hint.includes(decision?.kind);
  fillRecord(document.querySelector("#record dl"), recordOf(decision));
  byId("save-status").textContent = "";
}

function fillRecord(list, parts) {
  list.replaceChildren(...Object.entries(parts).flatMap(([title, lines]) => [element("dt", title), element("dd", lines.join("\n"))]));
}

function recordOf(decision) {
  const said = [decision?.consequence, ...(decision?.measures ?? [])].filter(Boolean);
  return {
    Choice: [decision?.title ?? "None has been recorded."],
    "Recorded on": [decision?.date ?? ""],
    ...(recorded.replaced ? { Replaces: [recorded.replaced] } : {}),
    ...(decision?.needsGroup ? { "Legal caution": [LEGAL] } : {}),
    ...(said.length ? { "What it does": said, "Costs assumed": [decision.costs] } : {}),
    Reasons: [form.elements.reasons.value],
    "Decided by": [form.elements.deciders.value],
  };
}

function recordText() {
  const texts = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent.trim().replace(/\s+/g, " "));
  const parts = {
    [document.title]: texts("header .eyebrow"),
    "Main finding": texts(".lead p:not(.eyebrow)"),
    ...recordOf(recorded.decision),
    "Other models that were tried": report.alternatives.map((model) => `${model.title}. ${alternativeSentence(model)}`),
    "Keep in mind": texts("#cautions p"),
    "To apply it": [recorded.decision.command],
    "To repeat the audit": [repeatCommand()],
  };
  const filled = Object.entries(parts).filter(([, lines]) => lines.some(Boolean));
  return filled.map(([title, lines]) => `${title}\n${"-".repeat(title.length)}\n${lines.join("\n")}\n`).join("\n");
}

const MOST_ON_THE_CARD = 500;

/** The model card with the choice on it. Long reasons are cut short there, as it has two pages. */
function summaryText() {
  const card = new DOMParser().parseFromString(JSON.parse(byId("summary").textContent), "text/html");
  const { "What it does": _, "Costs assumed": __, ...parts } = recordOf(recorded.decision);
  const [reasons] = parts.Reasons;
  if (reasons.length > MOST_ON_THE_CARD) parts.Reasons = [`${reasons.slice(0, MOST_ON_THE_CARD)}… (the rest is in the saved decision)`];
  fillRecord(card.getElementById("record"), parts);
  return `<!doctype html>\n${card.documentElement.outerHTML}`;
}

function save(name, type, write) {
  if (!recorded.decision || !form.elements.reasons.value.trim()) {
    byId("save-status").textContent = "First pick what you will do, and say why.";
    return;
  }
  if (document.querySelector(".matrix input:invalid")) {
    byId("save-status").textContent = "First put a number in each of the four costs.";
    return;
  }
  markSaved();
  const href = URL.createObjectURL(new Blob([write()], { type: `${type};charset=utf-8` }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  byId("save-status").textContent = `Saved as ${name}.`;
}

function watchDecision(sliders) {
  form.addEventListener("input", ({ target }) => {
    if (["choice", "alternative"].includes(target.name)) record(sliders);
    showDecision(sliders);
  });
  byId("moved").querySelector("button").addEventListener("click", () => {
    record(sliders);
    form.dispatchEvent(new Event("input", { bubbles: true }));
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("save-record").addEventListener("click", () => save("decision.txt", "text/plain", recordText));
  byId("save-page").addEventListener("click", () => save("report-with-decision.html", "text/html", pageText));
  byId("save-summary").addEventListener("click", () => save("summary.html", "text/html", summaryText));
}
