// Record a choice with its reasons. The record keeps the setting that was chosen, wherever its slider goes next.

const form = document.querySelector("#decision form");
const recorded = { position: null };

const chosenSlider = (sliders) => sliders.find((slider) => slider.input.id === form.elements.choice.value);

function choiceText({ attribute, kind, setting, unchanged }) {
  const { choice, value } = REMEDIES[kind];
  return `${choice(attribute.name)}: ${unchanged ? "move its slider first" : value(setting)}`;
}

/** The choice as it is recorded, or null while there is none. */
function decisionOf(sliders) {
  const kind = form.elements.choice.value;
  const title = form.querySelector("[name=choice]:checked")?.nextElementSibling.textContent;
  if (kind === "keep") return { kind, title, consequence: report.audited ? auditedCostSentence() : "" };
  if (kind === "stop") return { kind, title };
  if (kind === "alternative") {
    const model = report.alternatives[form.elements.alternative.value];
    return model ? { kind, title: `${title}: ${model.title}`, consequence: alternativeSentence(model), command: model.command } : null;
  }
  const slider = chosenSlider(sliders)?.at(recorded.position);
  if (!slider) return null;
  const measures = [...slider.root.querySelectorAll("[data-measure]")].map((figure) => {
    const [value, range] = measureTexts(figure.dataset.measure, slider.setting);
    return `${figure.querySelector("figcaption").firstChild.textContent}: ${value} (${range})`;
  });
  const standIn = slider.kind === "repair" && report.standIn ? STAND_IN : "";
  const sentences = [remedySentence(slider), flagOf(slider.setting), sideEffectSentence(slider), standIn];
  const consequence = sentences.filter(Boolean).join(" ");
  return { kind: slider.kind, title: choiceText(slider), consequence, measures, command: slider.setting.command };
}

function showDecision(sliders) {
  const chosen = chosenSlider(sliders);
  for (const slider of sliders) {
    const shown = slider === chosen ? slider.at(recorded.position) : slider;
    const radio = form.querySelector(`[value="${slider.input.id}"]`);
    radio.disabled = shown.unchanged;
    radio.nextElementSibling.textContent = choiceText(shown);
  }
  if (form.elements.alternative) form.elements.alternative.hidden = form.elements.choice.value !== "alternative";
  byId("moved").hidden = !chosen || chosen.unchanged || chosen.position === recorded.position;
  if (chosen) {
    const now = REMEDIES[chosen.kind].value(chosen.setting);
    byId("moved").firstChild.textContent = `Its slider now stands at ${now}. The recorded choice has not changed.`;
  }
  const decision = decisionOf(sliders);
  Object.assign(byId("consequence"), { textContent: decision?.consequence ?? "", hidden: !decision?.consequence });
  byId("applying").hidden = !decision?.command;
  byId("command").textContent = decision?.command ?? "";
  for (const hint of form.querySelectorAll("[data-hint]")) hint.hidden = !hint.dataset.hint.includes(decision?.kind);
  const printed = Object.entries(recordOf(decision)).flatMap(([title, lines]) => [element("dt", title), element("dd", lines.join("\n"))]);
  document.querySelector("#record dl").replaceChildren(...printed);
  byId("save-status").textContent = "";
}

function recordOf(decision) {
  const said = [decision?.consequence, ...(decision?.measures ?? [])].filter(Boolean);
  const amounts = costInputs.map((input) => `${input.dataset.kind}: ${plain(costIn(input))}`);
  return {
    Choice: [decision?.title ?? "None has been recorded."],
    ...(said.length ? { "What it does": said, "Costs assumed": [amounts.join("; ")] } : {}),
    Reasons: [form.elements.reasons.value],
    "Decided by": [form.elements.deciders.value],
  };
}

function recordText(sliders) {
  const decision = decisionOf(sliders);
  const texts = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent.trim().replace(/\s+/g, " "));
  const parts = {
    [document.title]: [`Decided on ${new Date().toLocaleDateString("en-CA")}`],
    "Main finding": texts(".lead p:not(.eyebrow)"),
    ...recordOf(decision),
    "Other models that were tried": report.alternatives.map((model) => `${model.title}. ${alternativeSentence(model)}`),
    "Keep in mind": texts("#cautions p"),
    "To apply it": [decision.command],
    "To repeat the audit": [repeatCommand()],
  };
  const filled = Object.entries(parts).filter(([, lines]) => lines.some(Boolean));
  return filled.map(([title, lines]) => `${title}\n${"-".repeat(title.length)}\n${lines.join("\n")}\n`).join("\n");
}

function save(sliders, name, type, write) {
  if (!decisionOf(sliders) || !form.elements.reasons.value.trim()) {
    byId("save-status").textContent = "First pick what you will do, and say why.";
    return;
  }
  if (document.querySelector(".matrix input:invalid")) {
    byId("save-status").textContent = "First put a number in each of the four costs.";
    return;
  }
  const href = URL.createObjectURL(new Blob([write()], { type: `${type};charset=utf-8` }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  markSaved();
  byId("save-status").textContent = `Saved as ${name}.`;
}

function watchDecision(sliders) {
  const record = () => (recorded.position = chosenSlider(sliders)?.position ?? null);
  form.addEventListener("input", ({ target }) => {
    if (target.name === "choice") record();
    showDecision(sliders);
  });
  byId("moved").querySelector("button").addEventListener("click", () => {
    record();
    form.dispatchEvent(new Event("input", { bubbles: true }));
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("save-record").addEventListener("click", () => save(sliders, "decision.txt", "text/plain", () => recordText(sliders)));
  byId("save-page").addEventListener("click", () => save(sliders, "report-with-decision.html", "text/html", pageText));
}
