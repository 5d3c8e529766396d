// What the page and its summary share: keeping what was typed, and saving a file.

const byId = (id) => document.getElementById(id);
const element = (tag, text, more = {}) => Object.assign(document.createElement(tag), { textContent: text }, more);

/** A sandboxed frame, or a strict setting, refuses storage. The warning on leaving then stands in for it. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type: `${type};charset=utf-8` }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  byId("save-status").textContent = `Saved as ${name}.`;
}
