// What the reader has set and written. It outlives a reload in this tab, and travels in a saved copy of the page.

// Taken before anything is drawn, so that a saved copy starts as clean as this page did.
const pristine = document.documentElement.cloneNode(true);
const controls = [...document.querySelectorAll("main :is(input, select, textarea)")];
const fieldOf = (control) => (control.type === "radio" ? "checked" : "value");
const storageKey = `fairexp ${document.documentElement.dataset.page} ${byId("saved").textContent}`;
let savedReasons = "";

const stateText = () => JSON.stringify({ values: controls.map((each) => each[fieldOf(each)]), recorded });

const keepState = () => withStorage((storage) => storage.setItem(storageKey, stateText()));

function restoreState() {
  const inCopy = JSON.parse(byId("saved").textContent);
  const state = JSON.parse(withStorage((storage) => storage.getItem(storageKey))) ?? inCopy;
  savedReasons = inCopy?.values[controls.indexOf(form.elements.reasons)] ?? "";
  if (!state) return;
  controls.forEach((control, place) => (control[fieldOf(control)] = state.values[place]));
  Object.assign(recorded, state.recorded);
}

function markSaved() {
  recorded.decision.isSaved = true;
  keepState();
  savedReasons = form.elements.reasons.value;
}

function pageText() {
  // Unescaped, a closing script tag among the reasons would end the element that holds them.
  pristine.querySelector("#saved").textContent = stateText().replaceAll("<", "\\u003c");
  // The record is also written into the copy as it stands, for readers whose scripts are off.
  pristine.querySelector("#record").replaceWith(byId("record").cloneNode(true));
  return `<!doctype html>\n${pristine.outerHTML}`;
}

function watchState() {
  addEventListener("input", keepState);
  addEventListener("beforeunload", (event) => form.elements.reasons.value !== savedReasons && event.preventDefault());
}
