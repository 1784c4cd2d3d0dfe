// A live page that has stopped updating must say so, or a reviewer would trust a stale list.
const trouble = document.getElementById("trouble");
let troubled = null;

document.addEventListener("htmx:afterRequest", ({ detail: { xhr, successful, pathInfo } }) => {
  const path = pathInfo.requestPath;
  if (successful || xhr.getResponseHeader("HX-Redirect")) {
    if (path === troubled) trouble.hidden = true;
    return;
  }
  const explained = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  trouble.textContent = explained
    ? xhr.responseText
    : "The server is not answering, so this page may be out of date.";
  trouble.hidden = false;
  troubled = path;
});

// After a refused form, start at the first field that needs another look.
document.querySelector("[aria-invalid=true]")?.focus();

// A live run: what was unfolded stays so, and text is not replaced while it is selected.
let unfolded = [];
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target.id !== "run") return;
  const selection = getSelection();
  if (!selection.isCollapsed && detail.target.contains(selection.anchorNode)) {
    detail.shouldSwap = false;
  }
  unfolded = [...detail.target.querySelectorAll("details[open]")].map(({ id }) => id);
});
document.addEventListener("htmx:afterSwap", () => {
  for (const id of unfolded.splice(0)) document.getElementById(id)?.setAttribute("open", "");
});

// Halting: the button that opens the popover picks the scope, and the one inside it names it.
const halt = document.getElementById("halt");
if (halt) {
  const scope = document.getElementById("halt-scope");
  const nameScope = () => {
    document.getElementById("halt-now").textContent = scope.selectedOptions[0].dataset.button;
    document.getElementById("halt-outcome").replaceChildren();
  };
  scope.addEventListener("change", nameScope);
  document.addEventListener("click", ({ target }) => {
    const opener = target.closest("[data-halt]");
    if (!opener) return;
    scope.value = opener.dataset.halt;
    nameScope();
  });
  // The usual place for trouble is behind the popover, and silence here would pass for a halt.
  halt.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (detail.successful) return;
    const notice = document.createElement("p");
    notice.className = "notice bad";
    notice.textContent = halt.dataset.unconfirmed;
    document.getElementById("halt-outcome").replaceChildren(notice);
  });
}

// A diagram that is wider than the screen opens on its start.
for (const diagram of document.querySelectorAll(".diagram")) {
  const { e: x } = diagram.querySelector(".node").getCTM();
  diagram.scrollLeft = x - diagram.clientWidth / 2;
}

// A rule's form is redrawn when its tool changes. What was typed during the request is kept.
const ruleForm = document.getElementById("rule");
if (ruleForm) {
  const typed = new Set();
  ruleForm.addEventListener("input", ({ target }) => typed.add(target));
  ruleForm.addEventListener("htmx:beforeRequest", ({ detail }) => {
    if (detail.target.id === "rule-fields") typed.clear();
  });
  ruleForm.addEventListener("htmx:afterSettle", ({ detail }) => {
    if (detail.target.id !== "rule-fields") return;
    for (const old of [...typed].filter((input) => !input.isConnected)) {
      const fresh = document.getElementById(old.id);
      if (!fresh || typed.has(fresh)) continue;
      Object.assign(fresh, { value: old.value, checked: old.checked });
      fresh.dispatchEvent(new Event("input", { bubbles: true }));
    }
  });
}

// A draft as YAML: line numbers, links to a line, and a warning before typed text is left behind.
const yaml = document.getElementById("yaml");
if (yaml) {
  const numbers = yaml.previousElementSibling;
  let unsaved = "unsaved" in yaml.dataset;
  yaml.addEventListener("scroll", () => (numbers.scrollTop = yaml.scrollTop));
  yaml.addEventListener("input", () => {
    numbers.textContent = yaml.value.split("\n").map((_, index) => index + 1).join("\n");
    unsaved = true;
  });
  yaml.form.addEventListener("submit", () => (unsaved = false));
  addEventListener("beforeunload", (leaving) => unsaved && leaving.preventDefault());
  const showLine = () => {
    const line = Number(/^#line-(\d+)$/.exec(location.hash)?.[1]);
    if (!line) return;
    const lines = yaml.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((sum, each) => sum + each.length + 1, 0);
    yaml.focus();
    yaml.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
    yaml.scrollTop = (line - 4) * parseFloat(getComputedStyle(yaml).lineHeight);
  };
  addEventListener("hashchange", showLine);
  showLine();
}
