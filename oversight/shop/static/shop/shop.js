const form = document.getElementById("compose");
const box = form.elements.message;
const examples = [...form.querySelectorAll("[data-example]")];

// The draft outlives a reload, a look at the inbox, and a session that ends while it is typed.
const draft = `draft ${form.dataset.writer} ${form.action}`;
const write = (text) => sessionStorage.setItem(draft, (box.value = text));
box.value ||= sessionStorage.getItem(draft) ?? "";
box.addEventListener("input", () => sessionStorage.setItem(draft, box.value));

// An example replaces another example, and goes below anything that was typed.
function offer({ dataset }) {
  const isExample = (line) => line && examples.some((each) => each.dataset.example === line);
  const typed = box.value.split("\n").filter((line) => !isExample(line)).join("\n");
  write([typed, dataset.example].filter(Boolean).join("\n"));
}
const handler = form.elements.flow;
handler.addEventListener("change", () => offer(handler.selectedOptions[0]));
for (const button of form.querySelectorAll("button[data-example]")) {
  button.addEventListener("click", () => {
    handler.selectedIndex = 0; // These messages are written for the shop's support.
    offer(button);
    box.focus();
  });
}

// Only what was sent is cleared: more may have been typed while it was on its way.
let sent = "";
form.addEventListener("htmx:beforeSend", () => (sent = box.value));
form.addEventListener("htmx:afterRequest", ({ detail: { successful, xhr } }) => {
  if (!successful || xhr.getResponseHeader("HX-Redirect")) return;
  if (box.value.startsWith(sent)) write(box.value.slice(sent.length));
  htmx.trigger("#live", "sent");
});
