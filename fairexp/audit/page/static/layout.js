// Fit tables to a phone, keep the reader's place between attributes, and choose what goes on paper.

/** A table that is too wide becomes one block for each row, with every cell under its column's name. */
function fitTables() {
  const boxes = [...document.querySelectorAll(".scroll:has(thead)")];
  for (const box of boxes) box.classList.remove("stacked");
  for (const box of boxes.filter((each) => each.scrollWidth > each.clientWidth + 1)) {
    const titles = [...box.querySelector("thead tr").children].map((head) => head.firstChild?.textContent ?? "");
    for (const cell of box.querySelectorAll("tbody td:not([colspan])")) cell.dataset.title = cell.textContent.trim() && titles[cell.cellIndex];
    box.classList.add("stacked");
  }
}

const partsOf = (panel) => [...panel.querySelectorAll("[data-part]")];
const placeLeft = new Map();
let arrivedAt = null;

/** Show the same part of another panel at the same height or, on coming straight back, the very place that was left. */
function changePanel(from, to, show) {
  if (scrollY !== arrivedAt) placeLeft.clear();
  placeLeft.set(from, scrollY);
  const twinOf = (part) => to.querySelector(`[data-part="${part.dataset.part}"]`);
  for (const part of partsOf(from)) if (part.matches("details") && twinOf(part)) twinOf(part).open = part.open;
  const line = document.querySelector(".tabs").getBoundingClientRect().bottom;
  const read = partsOf(from).findLast((part) => twinOf(part) && part.checkVisibility() && part.getBoundingClientRect().top <= line);
  const top = (read ?? from).getBoundingClientRect().top;
  show();
  const twin = (read ? twinOf(read) : to).getBoundingClientRect();
  const within = read ? Math.max(top, line - twin.height) : top;
  scrollTo(scrollX, placeLeft.get(to) ?? scrollY + twin.top - within);
  arrivedAt = scrollY;
}

let wasMethodOpen = false;

/** Paper gets what the reader has unfolded, and the method. */
function setForPaper(isPrinting) {
  const method = document.querySelector("#method details");
  document.documentElement.classList.toggle("printing", isPrinting);
  if (isPrinting) wasMethodOpen = method.open;
  method.open = isPrinting || wasMethodOpen;
}
