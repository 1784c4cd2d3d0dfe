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

// The inbox: while a row could be about to be chosen, none moves. Settled rows are struck out in
// place and new ones go below. A finger gives no warning, so on a touch screen this always holds.
const waiting = document.getElementById("waiting");
waiting?.addEventListener("htmx:beforeSwap", ({ detail }) => {
  const list = waiting.querySelector(".inbox");
  const held = waiting.matches(":hover, :focus-within") || matchMedia("(hover: none)").matches;
  if (!detail.shouldSwap || !list || !held) return;
  detail.shouldSwap = false;
  const fresh = new DOMParser().parseFromString(detail.serverResponse, "text/html");
  for (const row of list.children) {
    const twin = fresh.getElementById(row.id);
    row.classList.toggle("gone", !twin);
    if (twin) row.querySelector(".clock").replaceWith(twin.querySelector(".clock"));
    twin?.remove();
  }
  list.append(...fresh.querySelectorAll(".inbox > li"));
});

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

// A decision: the button that names the proposed values gives way once one of them is changed.
const decision = document.getElementById("decision");
if (decision) {
  const showEdits = () => {
    const inputs = [...decision.querySelectorAll("[data-proposed]")];
    const edited = String(inputs.some((input) => input.value !== input.dataset.proposed));
    for (const part of decision.querySelectorAll("[data-edited]")) {
      part.hidden = part.dataset.edited !== edited;
    }
  };
  decision.addEventListener("input", showEdits);
  addEventListener("pageshow", showEdits);
  // The second half of a double click would land on the next checkpoint's button.
  decision.addEventListener("click", (click) => {
    if (click.detail > 1 && click.target.closest("button")) click.preventDefault();
  });
}
