// Record a choice with its reasons. The record is a dated copy that no slider or cost changes, and saving fixes it.

const form = document.querySelector("#decision form");
const recorded = { decision: null, replaced: null };

const STAND_IN = "This was measured on a stand-in, a standard model, as the audited one could not be trained again here.";
const LEGAL =
  "This choice needs each person’s group when the decision is made, and treats people differently by it. " +
  "That can be unlawful. Take legal advice first.";
const LAPSED = "What training showed or promised is about the audited model at its own cut-off. It does not cover this choice.";

const chosenSlider = (sliders) => sliders.find((slider) => slider.input.id === form.elements.choice.value);
const costsText = () =>
  hasCosts() ? costInputs.map((input) => `${input.dataset.kind}: ${plain(costIn(input))}`).join("; ") : "none, as one could not be read";
const choiceText = ({ choice, setting, unchanged }) => `${choice}: ${unchanged ? "move its slider first" : setting.label}`;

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
  const { setting } = slider;
  const measures = [...slider.root.querySelectorAll("[data-measure]")].map((figure) => {
    const { text, range } = measureOf(figure.dataset.measure, setting);
    return `${figure.querySelector("figcaption").firstChild.textContent}: ${text} (${range})`;
  });
  const said = [setting.loser, remedySentence(slider), setting.quality, setting.flag, slider.unrepaired && STAND_IN];
  const consequence = said.filter(Boolean).join(" ");
  const needsGroup = slider.kind !== "training" || report.needsGroup;
  return { kind: slider.kind, title: choiceText(slider), consequence, measures, command: setting.command, needsGroup };
}

function record(sliders) {
  const earlier = recorded.decision;
  if (earlier?.isSaved) recorded.replaced = `${earlier.title}, recorded on ${earlier.date}`;
  const decision = decisionOf(sliders);
  recorded.decision = decision && {
    ...decision,
    position: chosenSlider(sliders)?.position,
    endsPromise: report.hasPromise && !["keep", "stop"].includes(decision.kind),
    costs: costsText(),
    tried: report.alternatives.map((model) => `${model.title}. ${alternativeSentence(model)}`),
    repeat: repeatCommand(),
    date: new Date().toLocaleDateString("en-CA"),
  };
}

function showChoices(sliders, hasMoved) {
  const { decision } = recorded;
  for (const slider of sliders) {
    const isRecorded = slider === chosenSlider(sliders) && decision;
    const radio = form.querySelector(`[value="${slider.input.id}"]`);
    radio.disabled = slider.unchanged && !isRecorded;
    radio.nextElementSibling.textContent = isRecorded ? decision.title : choiceText(slider);
    const note = { hidden: !(isRecorded && hasMoved), textContent: `The recorded choice is still “${decision?.title}”.` };
    Object.assign(slider.root.querySelector("[data-recorded]"), note);
  }
  if (form.elements.alternative) form.elements.alternative.hidden = form.elements.choice.value !== "alternative";
}

function showDecision(sliders) {
  const { decision } = recorded;
  const chosen = chosenSlider(sliders);
  const hasMoved = Boolean(decision && chosen && chosen.position !== decision.position);
  showChoices(sliders, hasMoved);

  const change = hasMoved ? `Its slider now stands at ${chosen.setting.label}.` : "The costs have been changed.";
  byId("moved").hidden = !hasMoved && !(decision?.consequence && decision.costs !== costsText());
  byId("moved").firstChild.textContent = `${change} The recorded choice has not changed.`;
  byId("moved").querySelector("button").hidden = Boolean(chosen?.unchanged);
  Object.assign(byId("consequence"), { textContent: decision?.consequence ?? "", hidden: !decision?.consequence });
  Object.assign(byId("legal"), { textContent: LEGAL, hidden: !decision?.needsGroup });
  Object.assign(byId("lapsed"), { textContent: LAPSED, hidden: !decision?.endsPromise });
  const replaces = recorded.replaced ? ` It replaces: ${recorded.replaced}.` : "";
  Object.assign(byId("recorded-on"), { textContent: `Recorded on ${decision?.date}.${replaces}`, hidden: !decision });
  byId("applying").hidden = !decision?.command;
  byId("command").textContent = decision?.command ?? "";
  for (const hint of form.querySelectorAll("[data-hint]")) hint.hidden = !hint.dataset.hint.includes(decision?.kind);

  const isFixed = Boolean(decision?.isSaved);
  form.elements.reasons.readOnly = form.elements.deciders.readOnly = isFixed;
  byId("fixed").hidden = !isFixed;
  byId("record").classList.toggle("saved", isFixed);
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
    ...(decision?.endsPromise ? { "The model’s target": [LAPSED] } : {}),
    ...(said.length ? { "What it does": said, "Costs assumed": [decision.costs] } : {}),
    Reasons: [form.elements.reasons.value],
    "Decided by": [form.elements.deciders.value],
  };
}

function recordText() {
  const { decision } = recorded;
  const texts = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent.trim().replace(/\s+/g, " "));
  const parts = {
    [document.title]: texts("header .eyebrow"),
    "Main finding": texts(".lead > p:not(.eyebrow)"),
    ...recordOf(decision),
    "Other models that were tried": decision.tried,
    "Keep in mind": texts("#cautions p"),
    "To apply it": [decision.command],
    "To repeat the audit": [decision.repeat],
  };
  const filled = Object.entries(parts).filter(([, lines]) => lines.some(Boolean));
  return filled.map(([title, lines]) => `${title}\n${"-".repeat(title.length)}\n${lines.join("\n")}\n`).join("\n");
}

function summaryText() {
  const summary = new DOMParser().parseFromString(JSON.parse(byId("summary").textContent), "text/html");
  const { decision } = recorded;
  fillRecord(summary.getElementById("record"), recordOf(decision));
  summary.querySelector("h1").after(element("p", `Decision of ${decision.date}: ${decision.title}.`, { className: "decided" }));
  if (decision.endsPromise) summary.getElementById("promise").append(" ", element("strong", LAPSED));
  return `<!doctype html>\n${summary.documentElement.outerHTML}`;
}

function save(sliders, name, type, write) {
  const { decision } = recorded;
  if (!decision || !form.elements.reasons.value.trim()) {
    byId("save-status").textContent = "First pick what you will do, and say why.";
  } else if (!decision.isSaved && !hasCosts()) {
    byId("save-status").textContent = "First put a number in each of the four costs.";
  } else {
    markSaved();
    showDecision(sliders);
    download(name, type, write());
  }
}

function watchDecision(sliders) {
  form.addEventListener("input", ({ target }) => {
    if (["choice", "alternative"].includes(target.name)) record(sliders);
    showDecision(sliders);
  });
  for (const button of form.querySelectorAll("#moved button, #fixed button")) {
    button.addEventListener("click", () => {
      record(sliders);
      form.dispatchEvent(new Event("input", { bubbles: true }));
    });
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("save-record").addEventListener("click", () => save(sliders, "decision.txt", "text/plain", recordText));
  byId("save-page").addEventListener("click", () => save(sliders, "report-with-decision.html", "text/html", pageText));
  byId("save-summary").addEventListener("click", () => save(sliders, "summary-with-decision.html", "text/html", summaryText));
}
