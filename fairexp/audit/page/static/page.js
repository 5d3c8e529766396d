// Connect the controls to the words and the charts.

class Slider {
  constructor(attribute, root) {
    Object.assign(this, { attribute, root, kind: root.dataset.remedy, input: root.querySelector("input") });
    Object.assign(this, attribute.remedies[this.kind]);
  }

  get position() {
    return Number(this.input.value);
  }

  get setting() {
    return this.settings[this.position];
  }

  get unchanged() {
    return this.position === this.start;
  }
}

const panels = [...document.querySelectorAll(".panel")].map((root, number) => {
  const attribute = report.attributes[number];
  const sliders = [...root.querySelectorAll("[data-remedy]")].map((each) => new Slider(attribute, each));
  return { attribute, root, sliders };
});
const allSliders = panels.flatMap((panel) => panel.sliders);
const chartIn = (root, name) => root.querySelector(`[data-chart="${name}"]`);

function showPeople({ setting, root }) {
  const rows = setting.people.map(([name, ...cells]) => {
    const row = element("tr", "");
    row.append(element("th", name, { scope: "row" }), ...cells.map((text) => element("td", text)));
    return row;
  });
  root.querySelector("tbody").replaceChildren(...rows);
}

function showSlider(slider) {
  const { root, setting, attribute, kind } = slider;
  const section = root.closest("section");
  const flag = slider.unchanged && !setting.isFaulty ? "" : setting.flag;
  root.querySelector("output").textContent = setting.label;
  slider.input.setAttribute("aria-valuetext", setting.label);
  root.querySelector(".sentence").textContent = remedySentence(slider);
  root.querySelector("[data-invitation]").hidden = !slider.unchanged;
  root.querySelector("[data-loser]").textContent = slider.unchanged ? "" : setting.loser;
  root.querySelector("[data-quality]").textContent = slider.unchanged ? "" : setting.quality;
  section.classList.toggle("untouched", slider.unchanged);
  Object.assign(root.querySelector("[data-flag]"), { textContent: flag, hidden: !flag });
  showPeople(slider);
  for (const figure of root.querySelectorAll("[data-measure]")) {
    const { text, range } = measureOf(figure.dataset.measure, setting);
    figure.querySelector("strong").textContent = text;
    // The findings have the audited intervals, and one number has one interval.
    figure.querySelector("small").textContent = slider.unchanged ? "as audited" : range;
    drawMeasure(chartIn(figure, "measure"), figure.dataset.measure, slider);
  }
  if (kind === "thresholds") section.querySelectorAll("[data-roc]").forEach((figure) => markRoc(figure, setting));
  if (kind === "repair") {
    section.querySelectorAll("[data-picture]").forEach((figure, place) => drawPicture(figure, attribute.pictures[place], slider));
  }
}

function showComparison({ root, attribute, sliders }) {
  const gap = root.querySelector("[data-gap]");
  if (gap) drawComparison(chartIn(root, "compare"), attribute, sliders, gap.value, gap.selectedOptions[0].text);
}

function showAmount(cell, [value, low, high], write) {
  if (hasCosts()) cell.replaceChildren(write(value), element("small", `${write(low)} to ${write(high)}`));
  else cell.replaceChildren("not shown");
}

function showPanel(panel) {
  panel.sliders.forEach(showSlider);
  panel.root.querySelectorAll("[data-cost]").forEach((cell, row) => showAmount(cell, costOf(panel.attribute.parity[row]), money));
  showComparison(panel);
}

function showAll() {
  readCosts();
  if (report.audited) byId("audited-cost").textContent = auditedCostSentence();
  if (report.repeat) byId("repeat").textContent = repeatCommand();
  document.querySelectorAll("[data-cost-change]").forEach((cell, row) => showAmount(cell, costChange(report.alternatives[row]), signedMoney));
  const printing = document.documentElement.classList.contains("printing");
  const open = Number(document.querySelector("[name=panel]:checked")?.value ?? 0);
  panels.forEach((panel, number) => {
    panel.root.hidden = !printing && number !== open;
    if (!panel.root.hidden) showPanel(panel);
  });
  showDecision(allSliders);
  fitTables();
}

let drawnWidth = 0;

function layOut() {
  drawnWidth = document.querySelector("main").clientWidth;
  showAll();
}

function keepShare({ input, settings: [audited, ...others] }) {
  const shareOf = (setting) => setting.measures.selected.values[0];
  const distances = others.map((each) => Math.abs(shareOf(each) - shareOf(audited)));
  input.value = 1 + distances.indexOf(Math.min(...distances));
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

for (const panel of panels) {
  for (const slider of panel.sliders) {
    slider.input.addEventListener("input", () => {
      showSlider(slider);
      showComparison(panel);
      showDecision(allSliders);
      fitTables();
    });
    slider.root.querySelector("[data-keep-share]")?.addEventListener("click", () => keepShare(slider));
  }
  panel.root.querySelector("[data-gap]")?.addEventListener("input", () => showComparison(panel));
}
for (const input of costInputs) input.addEventListener("input", showAll);
for (const tab of document.querySelectorAll("[name=panel]")) {
  tab.addEventListener("input", () => changePanel(panels.find(({ root }) => !root.hidden).root, panels[tab.value].root, showAll));
}
// What is folded has no size, so it is drawn and fitted as it opens.
let unfolding;
const redraw = () => {
  clearTimeout(unfolding);
  unfolding = setTimeout(showAll);
};
document.addEventListener("toggle", ({ target }) => target.open && redraw(), true);
addEventListener("resize", () => document.querySelector("main").clientWidth !== drawnWidth && layOut());
// Charts are drawn at a width in pixels, so the page takes the paper's width while they are drawn for it.
for (const moment of ["beforeprint", "afterprint"]) {
  addEventListener(moment, () => {
    setForPaper(moment === "beforeprint");
    layOut();
  });
}
// After Back, a browser may put its own values in the controls once this script has run.
addEventListener("pageshow", () => {
  restoreState();
  layOut();
});

fillCosts();
watchDecision(allSliders);
watchState();
