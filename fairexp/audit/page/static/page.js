// Connect the controls to the words and the charts.

class Slider {
  constructor(attribute, root) {
    this.attribute = attribute;
    this.root = root;
    this.kind = root.dataset.remedy;
    this.input = root.querySelector("input");
    this.settings = attribute.remedies[this.kind].settings;
  }

  get position() {
    return Number(this.input.value);
  }

  get setting() {
    return this.settings[this.position];
  }

  get unchanged() {
    return this.position === this.attribute.remedies[this.kind].start;
  }
}

const panels = report.attributes.map((attribute, number) => {
  const root = byId(`panel-${number}`);
  const sliders = [...root.querySelectorAll("[data-remedy]")].map((each) => new Slider(attribute, each));
  return { attribute, root, sliders };
});
const allSliders = panels.flatMap((panel) => panel.sliders);
const costInputs = [...document.querySelectorAll(".matrix input")];
const chartIn = (root, name) => root.querySelector(`[data-chart="${name}"]`);

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function showPeople(slider) {
  const rows = groupsAt(slider.attribute, slider.setting).map((group) => {
    const rates = [group.wanted, group.fpr, group.tpr].map((rate) => (group.known ? percent(rate) : ""));
    const row = element("tr", "");
    row.append(element("th", group.name, { scope: "row" }));
    row.append(...[count(group.gain), count(group.lose), ...rates].map((text) => element("td", text)));
    return row;
  });
  slider.root.querySelector("tbody").replaceChildren(...rows);
}

function showSlider(slider) {
  const { root, setting, attribute, kind } = slider;
  const section = root.closest("section");
  const value = REMEDIES[kind].value(setting);
  root.querySelector("output").textContent = value;
  slider.input.setAttribute("aria-valuetext", value);
  root.querySelector(".sentence").textContent = remedySentence(slider);
  Object.assign(root.querySelector("[data-flag]"), { textContent: flagOf(setting), hidden: !flagOf(setting) });
  showPeople(slider);
  for (const figure of root.querySelectorAll("[data-measure]")) {
    const [text, range] = measureTexts(figure.dataset.measure, setting);
    figure.querySelector("strong").textContent = text;
    figure.querySelector("small").textContent = range;
    drawMeasure(chartIn(figure, "measure"), figure.dataset.measure, slider);
  }
  if (kind === "thresholds") drawRoc(chartIn(section, "roc"), attribute, setting);
  if (kind === "repair") showRepairExtras(section, slider);
}

function showRepairExtras(section, slider) {
  section.querySelector("[data-amplification]").textContent = amplificationSentence(slider.setting);
  if (!chartIn(section, "before")) return;
  // Until the slider is moved, "after" shows the far end, which is a picture and not a suggestion.
  const level = slider.unchanged ? slider.settings.length - 1 : slider.position;
  section.querySelector("[data-after]").textContent = REMEDIES.repair.opening(slider.settings[level]);
  drawPicture(chartIn(section, "before"), slider.attribute, 0);
  drawPicture(chartIn(section, "after"), slider.attribute, level);
}

function showComparison({ root, attribute, sliders }) {
  const gap = root.querySelector("[data-gap]");
  drawComparison(chartIn(root, "compare"), attribute, sliders, gap.value, gap.selectedOptions[0].text);
}

function showPanel(panel) {
  panel.sliders.forEach(showSlider);
  panel.root.querySelectorAll("[data-cost]").forEach((cell, row) => {
    const [text, range] = measureTexts("cost", panel.attribute.parity[row]);
    cell.replaceChildren(text, element("small", range.replace("likely ", "")));
  });
  showComparison(panel);
}

function showAll() {
  // A box that is empty, or half typed, keeps its last amount and says so.
  const valid = costInputs.filter((input) => Number.isFinite(input.valueAsNumber));
  for (const input of valid) costs[input.dataset.label][input.dataset.decision] = input.valueAsNumber;
  const unread = valid.length < costInputs.length ? "One box holds no number, so its last amount is still used. " : "";
  byId("audited-cost").textContent = unread + auditedCostSentence();
  const printing = document.documentElement.classList.contains("printing");
  const open = Number(document.querySelector("[name=panel]:checked")?.value ?? 0);
  panels.forEach((panel, number) => {
    panel.root.hidden = !printing && number !== open;
    if (!panel.root.hidden) showPanel(panel);
  });
  showDecision(allSliders);
}

let drawnWidth = 0;

function layOut() {
  drawnWidth = document.querySelector("main").clientWidth;
  showAll();
  if (report.map) drawMap(chartIn(document, "map"));
}

for (const panel of panels) {
  for (const slider of panel.sliders) {
    slider.input.addEventListener("input", () => {
      showSlider(slider);
      showComparison(panel);
      showDecision(allSliders);
    });
  }
  panel.root.querySelector("[data-gap]").addEventListener("input", () => showComparison(panel));
}
for (const control of [...costInputs, ...document.querySelectorAll("[name=panel]")]) {
  control.addEventListener("input", showAll);
}
addEventListener("resize", () => document.querySelector("main").clientWidth !== drawnWidth && layOut());
// Charts are drawn at a width in pixels, so the page takes the paper's width while they are drawn for it.
for (const moment of ["beforeprint", "afterprint"]) {
  addEventListener(moment, () => {
    document.documentElement.classList.toggle("printing", moment === "beforeprint");
    layOut();
  });
}

watchDecision(allSliders);
restoreSaved();
layOut();
