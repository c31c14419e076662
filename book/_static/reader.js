// Small aids for a reader. The book can be read without any of them.

// The commands that install the code name the site that serves them.
for (const place of document.querySelectorAll(".site-address")) {
  place.textContent = new URL(document.documentElement.dataset.content_root, location).href;
}

// A line may break beside an inline formula, which would part it from its punctuation.
for (const formula of document.querySelectorAll("article span.math")) {
  const after = formula.nextSibling;
  const marks = after instanceof Text && after.data.match(/^[.,;:?)]+/);
  if (!marks) continue;
  after.splitText(marks[0].length);
  const whole = Object.assign(document.createElement("span"), { style: "white-space: nowrap" });
  formula.before(whole);
  whole.append(formula, after);
}

// A formula that scrolls says so, since half of one can read as another.
const widths = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    const scrolls = target.scrollWidth > target.clientWidth + 1;
    target.parentElement.classList.toggle("scrolls", scrolls);
  }
});
addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  document.querySelectorAll("div.math > mjx-container").forEach((formula) => widths.observe(formula));
});

// A tap on a figure opens it at a size at which its labels can be read.
function enlarge(figure) {
  const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged", ariaLabel: "Enlarged figure" });
  const close = Object.assign(document.createElement("button"), { textContent: "Close" });
  dialog.append(close, Object.assign(new Image(), { src: figure.src, alt: figure.alt }));
  dialog.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}
for (const figure of document.querySelectorAll("article .cell_output img")) {
  const control = figure.closest("a") ?? figure; // Sphinx links a picture to its file
  const open = (event) => {
    event.preventDefault();
    enlarge(figure);
  };
  control.tabIndex = 0;
  control.addEventListener("click", open);
  control.addEventListener("keydown", (event) => event.key === "Enter" && open(event));
}

// Search quotes a page's HTML, in which formulas are still TeX. Its snippets leave them out.
if (typeof Search !== "undefined") {
  const toText = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    page.querySelectorAll(".math").forEach((formula) => formula.replaceWith("[…]"));
    page.querySelectorAll("dt, dd, th, td").forEach((part) => part.append(" ")); // or their words run together
    return toText(page.documentElement.outerHTML, anchor);
  };
}
