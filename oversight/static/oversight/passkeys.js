// Asks the browser for a passkey before the form is sent, and sends its answer along.
document.addEventListener("submit", async (event) => {
  const ceremony = event.submitter?.dataset.passkey;
  if (!ceremony) return;
  event.preventDefault();
  const form = event.target;
  const options = JSON.parse(document.getElementById("passkey-options").textContent);
  try {
    form.elements.credential.value = JSON.stringify(await webauthnJSON[ceremony](options));
    form.submit();
  } catch {
    document.getElementById("passkey-failed").hidden = false;
  }
});
