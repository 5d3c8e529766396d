// The four boxes of the cost matrix. What a box cannot read is never used, nor is what it held before.

const costInputs = [...document.querySelectorAll(".matrix input")];
const costIn = ({ dataset }) => costs[dataset.label][dataset.decision];

const POINT_IN_DOUBT = /^[-+]?[1-9]\d{0,2}\.\d{3}$/;
const unambiguous = (amount) => plain(amount).replace(POINT_IN_DOUBT, "$&0");

/** The amount that was typed, or else what is wrong with it. A comma may be the decimal mark. */
function readAmount(typed) {
  const text = typed.trim().replace("−", "-");
  if (!text) return { fault: "This is empty." };
  if (/^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/.test(text)) {
    return { fault: "That comma could mark thousands or decimals. Leave it out, or use a point." };
  }
  if (POINT_IN_DOUBT.test(text)) {
    return { fault: `That point could mark thousands or decimals. Write ${text.replaceAll(".", "")} or ${text}0.` };
  }
  if (!/^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(text)) return { fault: "This is not a number." };
  const amount = Number(text.replace(",", "."));
  return Math.abs(amount) <= report.maxCost ? { amount } : { fault: `The limit is ${fixed(report.maxCost, 0)}.` };
}

function fillCosts() {
  for (const input of costInputs) input.value = unambiguous(costIn(input));
}

function readCosts() {
  for (const input of costInputs) {
    const { amount, fault } = readAmount(input.value);
    costs[input.dataset.label][input.dataset.decision] = amount ?? NaN;
    input.setCustomValidity(fault ?? "");
    input.parentElement.querySelector(".written").textContent = fault ? "not given" : plain(amount);
    input.parentElement.querySelector(".fault").textContent = fault ?? "";
  }
}

function repeatCommand() {
  if (!report.repeat || !hasCosts() || String(costs) === String(report.costs)) return report.repeat;
  const given = costInputs.map((input) => `costs.${input.dataset.kind.replace(" ", "_")}=${unambiguous(costIn(input))}`);
  return [report.repeatWithoutCosts, ...given].join(" ");
}
