// A decision's inputs. Some stand outside the form's element, so the document listens.

// The button that names the proposed values gives way once one of them is changed.
const showEdits = () => {
  const decision = document.getElementById("decision");
  if (!decision) return;
  const differs = (input) =>
    input.type === "checkbox" ? input.checked : input.value !== input.dataset.proposed;
  const inputs = [...decision.elements].filter((input) => "proposed" in input.dataset);
  const edited = String(inputs.some(differs));
  for (const part of decision.querySelectorAll("[data-edited]")) {
    part.hidden = part.dataset.edited !== edited;
  }
};
document.addEventListener("input", showEdits);
addEventListener("pageshow", showEdits);

// A list grows by a copy of its blank item.
document.addEventListener("click", ({ target }) => {
  const mark = target.dataset.add;
  if (!mark) return;
  const blank = target.previousElementSibling;
  const index = target.parentElement.querySelectorAll(":scope > .item").length;
  const item = blank.innerHTML.replaceAll(`#${mark}`, index + 1).replaceAll(mark, index);
  blank.insertAdjacentHTML("beforebegin", item);
  blank.previousElementSibling.querySelector(":is(input, select, textarea):not([type=hidden])").focus();
  showEdits();
});

// The second half of a double click would land on the next checkpoint's button.
document.addEventListener("click", (click) => {
  if (click.detail > 1 && click.target.closest("#decision button")) click.preventDefault();
});
