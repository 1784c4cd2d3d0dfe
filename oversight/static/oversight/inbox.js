// The inbox and the review page: the live list, the keys, and what was typed but not yet sent.
{
  const MAX_ROWS = 100;
  const CALM = 20_000; // Milliseconds for which a change stays marked in a list that is left alone.
  const queue = document.getElementById("queue");
  const listed = document.getElementById("listed");
  const arrivals = document.getElementById("arrivals");
  const keysOn = document.getElementById("keys-on");
  const overtaken = document.getElementById("overtaken");
  const form = document.getElementById("decision");
  const rows = (within = listed) => [...within.querySelectorAll(".inbox > li")];
  const links = () => [...listed.querySelectorAll(".row-link")];
  const opened = () => links().find((link) => link.pathname === location.pathname);

  // The list is one stop for the Tab key, however long it is.
  const setStop = (stop) => {
    for (const link of links()) link.tabIndex = link === stop ? 0 : -1;
  };
  const arrange = () => {
    opened()?.setAttribute("aria-current", "page");
    setStop(opened() ?? links()[0]);
  };
  listed.addEventListener("focusin", ({ target }) => target.matches(".row-link") && setStop(target));
  arrange();

  // Opening a row loads a page. The list is scrolled so that the row is again where it was.
  listed.addEventListener("click", ({ target }) => {
    const row = target.closest("li");
    if (row) sessionStorage.rowTop = row.getBoundingClientRect().top;
  });
  if (opened()) {
    const row = opened().closest("li").getBoundingClientRect();
    const middle = listed.getBoundingClientRect().top + listed.clientHeight / 2;
    listed.scrollTop = row.top - Number(sessionStorage.rowTop ?? middle);
  }
  sessionStorage.removeItem("rowTop");

  // While a row could be about to be chosen, none moves: settled rows grey out where they stand,
  // and new ones go below. A finger gives no warning, so on a touch screen this always holds.
  let latest = null;
  let markedSince = null;
  const redraw = () => {
    const focused = listed.contains(document.activeElement) || document.activeElement === arrivals;
    listed.replaceChildren(latest.cloneNode(true));
    arrivals.hidden = true;
    markedSince = null;
    arrange();
    if (focused) links()[0]?.focus();
  };
  const patch = (still) => {
    const fresh = new Map(rows(latest.cloneNode(true)).map((row) => [row.dataset.id, row]));
    const known = rows().map((row) => row.dataset.id);
    const heights = rows().map((row) => row.getBoundingClientRect().height);
    rows().forEach((row, place) => {
      const twin = fresh.get(row.dataset.id);
      row.style.height = `${heights[place]}px`;
      row.classList.toggle("gone", !twin && !still.includes(row.dataset.id));
      if (twin) row.querySelector(".standing").replaceWith(twin.querySelector(".standing"));
      row.querySelector(".clock").dataset.gone = listed.dataset.gone;
    });
    // Rows that move up from the next page are not news.
    const order = [...fresh.keys()];
    const last = order.findLastIndex((id) => known.includes(id));
    const news = listed.querySelector("[rel=next]") && last >= 0 ? order.slice(0, last) : order;
    const added = news.filter((id) => !known.includes(id)).map((id) => fresh.get(id));
    for (const row of added.slice(0, MAX_ROWS - known.length)) {
      row.classList.add("new");
      listed.querySelector(".inbox").append(row);
      row.querySelector(".row-link").tabIndex = -1;
    }
    const count = listed.querySelectorAll(".new:not(.gone)").length + added.slice(MAX_ROWS - known.length).length;
    if (arrivals.lastElementChild.textContent !== `${count}`) arrivals.lastElementChild.textContent = count;
    arrivals.hidden = !count;
    if (listed.querySelector(".new, .gone")) markedSince ??= Date.now();
  };
  listed.addEventListener("htmx:configRequest", ({ detail }) => {
    const ids = [overtaken?.dataset.id, ...rows().map((row) => row.dataset.id)];
    detail.headers["X-Shown"] = ids.join(" ");
  });
  listed.addEventListener("htmx:beforeSwap", ({ detail }) => {
    if (!detail.shouldSwap) return;
    detail.shouldSwap = false;
    latest = new DOMParser().parseFromString(detail.serverResponse, "text/html").body.firstElementChild;
    const still = latest.dataset.still.split(" ");
    if (overtaken) overtaken.hidden = still.includes(overtaken.dataset.id);
    const held = queue.matches(":hover, :focus-within") || matchMedia("(hover: none)").matches;
    if (held && markedSince) markedSince = Date.now();
    const calm = !held && markedSince && Date.now() - markedSince > CALM;
    if (calm || (!rows().length && rows(latest).length)) redraw();
    else patch(still);
  });
  arrivals.addEventListener("click", redraw);
  // A height that was held for one width would cut the text at another.
  addEventListener("resize", () => rows().forEach((row) => row.style.removeProperty("height")));

  // Keys. None of them decides: they only move the focus or follow a link.
  const move = (by) => {
    const all = links();
    const from = all.indexOf(all.includes(document.activeElement) ? document.activeElement : opened());
    all[Math.min(Math.max(from + by, 0), all.length - 1)]?.focus();
  };
  const goTo = (selector) => {
    const all = [...(form?.elements ?? [])].filter((part) => part.matches(selector));
    all.find((part) => part.checkVisibility())?.focus();
  };
  const SHORTCUTS = {
    j: () => move(1),
    k: () => move(-1),
    e: () => goTo(":is(input, select, textarea):not([name=reason])"),
    r: () => goTo("[name=reason]"),
    a: () => goTo("[name=verdict]"),
  };
  const showKeys = () => {
    keysOn.checked = localStorage.keys !== "off";
    for (const hint of document.querySelectorAll("[data-keys-on]")) hint.hidden = !keysOn.checked;
  };
  keysOn.addEventListener("change", () => {
    localStorage.keys = keysOn.checked ? "on" : "off";
    showKeys();
  });
  showKeys();
  const actionFor = ({ key, target }) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key];
    if (step && listed.contains(target)) return () => move(step);
    if (document.querySelector(":popover-open")) return null;
    if (target.matches("input, select, textarea")) return key === "Escape" && (() => target.blur());
    if (!keysOn.checked || key.length > 1) return null;
    const named = document.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]:not([hidden])`);
    return SHORTCUTS[key.toLowerCase()] ?? (named && (() => named.click()));
  };
  document.addEventListener("keydown", (press) => {
    // A key that is still down from the last page must not press a button on this one.
    if (press.repeat && press.key === "Enter" && press.target.name === "verdict") press.preventDefault();
    const action = !(press.ctrlKey || press.metaKey || press.altKey) && actionFor(press);
    if (!action) return;
    press.preventDefault();
    action();
  });

  // What was typed survives a look at another checkpoint, and confirming who you are. It stays in
  // this tab alone, and goes when the decision is sent or the checkpoint is found settled.
  const draft = `typed ${queue.dataset.viewer} ${location.pathname}`;
  const kept = JSON.parse(sessionStorage.getItem(draft));
  sessionStorage.removeItem(draft);
  const fields = () => [...form.elements].filter(({ name, type }) => name && !["hidden", "submit"].includes(type));
  const values = () => JSON.stringify(fields().map(({ name, value, checked }) => ({ name, value, checked })));
  // An item that was added to a list has no fields until its list's button is pressed again.
  const grow = (name) =>
    [...document.querySelectorAll("[data-add]")]
      .find(({ dataset, previousElementSibling: blank }) =>
        name.startsWith(blank.content.querySelector("[name]").name.split(dataset.add)[0]),
      )
      ?.click();
  const restore = ({ name, value, checked }) => {
    if (!form.elements.namedItem(name)) grow(name);
    const field = fields().find((each) => each.name === name && (each.type !== "radio" || each.value === value));
    if (!field || (field.value === value && field.checked === checked)) return;
    Object.assign(field, { value, checked });
    field.closest("details")?.setAttribute("open", "");
    field.dispatchEvent(new Event("input", { bubbles: true }));
  };
  // By then the form's own script is listening.
  document.addEventListener("DOMContentLoaded", () => {
    if (!form) return;
    const refused = document.querySelector("[data-refused]");
    const untouched = refused ? null : values();
    if (kept && !refused) {
      kept.forEach(restore);
      document.getElementById("restored").hidden = false;
    }
    let sent = false;
    form.addEventListener("submit", () => (sent = true));
    addEventListener("pagehide", () => {
      if (!sent && values() !== untouched) sessionStorage.setItem(draft, values());
      sent = false;
    });
  });
}
