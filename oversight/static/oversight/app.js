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
