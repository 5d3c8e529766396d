// What is typed into the summary outlives a reload in this tab. A saved copy holds it as plain text.

const blanks = [...document.querySelectorAll(".blank")];
const typed = () => JSON.stringify(blanks.map((blank) => blank.innerText));
// By the page's own text, so that another audit, or a copy that was filled in, starts from what it holds.
const storageKey = `fairexp summary ${document.body.textContent}`;
let saved = typed();

JSON.parse(withStorage((storage) => storage.getItem(storageKey)))?.forEach((text, place) => (blanks[place].textContent = text));
addEventListener("input", () => withStorage((storage) => storage.setItem(storageKey, typed())));
addEventListener("beforeunload", (event) => typed() !== saved && event.preventDefault());

byId("save").addEventListener("click", () => {
  const copy = document.documentElement.cloneNode(true);
  copy.querySelectorAll(".blank").forEach((blank, place) => (blank.textContent = blanks[place].innerText));
  copy.querySelector("#save-status").textContent = "";
  saved = typed();
  download("summary-filled-in.html", "text/html", `<!doctype html>\n${copy.outerHTML}`);
});
