// The four boxes of the cost matrix. A box that cannot be read keeps its last amount, and says which.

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
  return Math.abs(amount) <= report.maxCost ? { amount } : { fault: `The limit is ${count(report.maxCost)}.` };
}

function fillCosts() {
  for (const input of costInputs) input.value = unambiguous(costIn(input));
}

function readCosts() {
  for (const input of costInputs) {
    const { amount, fault } = readAmount(input.value);
    if (!fault) costs[input.dataset.label][input.dataset.decision] = amount;
    input.setCustomValidity(fault ?? "");
    input.placeholder = input.parentElement.querySelector(".written").textContent = plain(costIn(input));
    input.parentElement.querySelector(".fault").textContent = fault ? `${fault} ${plain(costIn(input))} is in use.` : "";
  }
}

function repeatCommand() {
  if (!report.repeat || String(costs) === String(report.costs)) return report.repeat;
  const given = costInputs.map((input) => `costs.${input.dataset.kind.replace(" ", "_")}=${unambiguous(costIn(input))}`);
  return [report.repeatWithoutCosts, ...given].join(" ");
}
