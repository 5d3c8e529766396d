// Record a choice with its reasons, and save it with the command that applies it.

// Taken before any chart is drawn, so that a saved copy starts as clean as this page did.
const pristine = document.documentElement.cloneNode(true);

const form = document.querySelector("#decision form");
const byId = (id) => document.getElementById(id);

const chosenSlider = (sliders) => sliders.find((slider) => slider.input.id === form.elements.choice.value);

function choiceText({ attribute, kind, setting, unchanged }) {
  const { choice, value } = REMEDIES[kind];
  return `${choice(attribute.name)}: ${unchanged ? "move its slider first" : value(setting)}`;
}

function consequenceOf(slider) {
  if (slider) return `${remedySentence(slider)} ${flagOf(slider.setting)}`.trim();
  return form.elements.choice.value === "keep" ? auditedCostSentence() : "";
}

function showDecision(sliders) {
  for (const slider of sliders) {
    const radio = form.querySelector(`[value="${slider.input.id}"]`);
    radio.disabled = slider.unchanged;
    radio.checked &&= !slider.unchanged;
    radio.nextElementSibling.textContent = choiceText(slider);
  }
  const slider = chosenSlider(sliders);
  byId("consequence").textContent = consequenceOf(slider);
  byId("consequence").hidden = !consequenceOf(slider);
  byId("applying").hidden = !slider;
  byId("command").textContent = slider?.setting.command ?? "";
  for (const hint of form.querySelectorAll("[data-hint]")) {
    hint.hidden = (hint.dataset.hint === "repair") !== (slider?.kind === "repair");
  }
  // A text box prints only what fits in it, so the printed page shows these copies.
  for (const copy of form.querySelectorAll("[data-written]")) {
    copy.textContent = form.elements[copy.dataset.written].value;
  }
  byId("save-status").textContent = "";
}

function recordText(sliders) {
  const slider = chosenSlider(sliders);
  const measures = [...(slider?.root.querySelectorAll("[data-measure]") ?? [])].map((figure) => {
    const [value, range] = measureTexts(figure.dataset.measure, slider.setting);
    return `${figure.querySelector("figcaption").firstChild.textContent}: ${value} (${range})`;
  });
  const matrix = [...document.querySelectorAll(".matrix input")].map(
    (input) => `${input.nextElementSibling.textContent}: ${costs[input.dataset.label][input.dataset.decision]}`,
  );
  const parts = {
    [document.title]: [`Decided on ${new Date().toLocaleDateString("en-CA")}`],
    Choice: [form.querySelector("[name=choice]:checked").nextElementSibling.textContent],
    "What it does": [consequenceOf(slider), ...measures],
    "Costs assumed": matrix,
    Reasons: [form.elements.reasons.value],
    "Decided by": [form.elements.deciders.value],
    "Keep in mind": [...document.querySelectorAll("#cautions p")].map((item) => item.textContent),
    "To apply it": [slider?.setting.command],
    "To repeat the audit": [report.repeat],
  };
  const filled = Object.entries(parts).filter(([, lines]) => lines.some(Boolean));
  return filled.map(([title, lines]) => `${title}\n${"-".repeat(title.length)}\n${lines.join("\n")}\n`).join("\n");
}

const controls = () => [...document.querySelectorAll("main :is(input, select, textarea)")].filter((each) => !each.closest(".chart"));

function pageText() {
  const state = controls().map((control) => (control.type === "radio" ? control.checked : control.value));
  // Unescaped, a closing script tag among the reasons would end the element that holds them.
  pristine.querySelector("#saved").textContent = JSON.stringify(state).replaceAll("<", "\\u003c");
  return `<!doctype html>\n${pristine.outerHTML}`;
}

function restoreSaved() {
  const state = JSON.parse(byId("saved").textContent);
  if (!state) return;
  controls().forEach((control, place) => {
    control[control.type === "radio" ? "checked" : "value"] = state[place];
  });
}

function save(name, type, write) {
  if (!form.elements.choice.value || !form.elements.reasons.value.trim()) {
    byId("save-status").textContent = "First pick what you will do, and say why.";
    return;
  }
  if (document.querySelector(".matrix input:invalid")) {
    byId("save-status").textContent = "First fill in all four costs.";
    return;
  }
  const href = URL.createObjectURL(new Blob([write()], { type: `${type};charset=utf-8` }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  byId("save-status").textContent = `Saved as ${name}.`;
}

function watchDecision(sliders) {
  form.addEventListener("input", () => showDecision(sliders));
  form.addEventListener("submit", (event) => event.preventDefault());
  byId("save-record").addEventListener("click", () => save("decision.txt", "text/plain", () => recordText(sliders)));
  byId("save-page").addEventListener("click", () => save("report-with-decision.html", "text/html", pageText));
}
