// Every page works without this. It adds search as you type, changes in place, and shortcuts.

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const drafts = (root) =>
  all(".compose [id]", root).filter((field) => field.value !== field.defaultValue && field.checkVisibility());

async function load(url, options) {
  const response = await fetch(url, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("No answer. Is soul-mcp ui still running?");
  });
  const text = await response.text();
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok) throw new Error(one("#error", page)?.textContent ?? text);
  return { page, url: response.url };
}

function complain(error) {
  if (error.name === "AbortError") return;
  const toast = Object.assign(document.createElement("p"), { className: "toast failed", textContent: error.message });
  one("#notice").replaceChildren(toast);
}

// What is typed in other forms outlives the swap.
function swap(selector, { page, url }, sent) {
  const typed = drafts(one(selector)).filter((field) => field.form !== sent);
  one(selector).replaceChildren(...one(selector, page).childNodes);
  one("#notice").replaceChildren(...one("#notice", page).childNodes);
  history.replaceState(null, "", url);
  document.title = page.title;
  for (const { id, value } of typed) {
    const field = document.getElementById(id);
    if (!field) continue;
    field.value = value;
    field.closest("details").open = true;
  }
}

let timer, searching, sending, leaving;

function stopSearching() {
  clearTimeout(timer);
  searching?.abort();
}

function search(form) {
  stopSearching();
  searching = new AbortController();
  const url = `${form.action}?${new URLSearchParams(new FormData(form))}`;
  load(url, { signal: searching.signal }).then((reply) => swap("#results", reply), complain);
}

async function send(form) {
  if (sending) return;
  sending = true;
  stopSearching();
  const place = all(".memory").indexOf(form.closest(".memory"));
  try {
    const before = location.pathname;
    swap("main", await load(location.href, { method: "POST", body: new URLSearchParams(new FormData(form)) }), form);
    const fresh = one(".fresh");
    if (before !== location.pathname || form.elements.do.value === "revert") scrollTo(0, 0);
    fresh?.scrollIntoView({ block: "nearest" });
    const next = fresh ?? all(".memory")[place];
    ((next && one(".meta a, button", next)) ?? one("main")).focus({ preventScroll: true });
  } catch (error) {
    complain(error);
  } finally {
    sending = false;
  }
}

addEventListener("input", ({ target }) => {
  if (target.id !== "q") return;
  stopSearching();
  timer = setTimeout(search, 120, target.form);
});

addEventListener("submit", (event) => {
  const form = event.target;
  leaving = form.matches(".editor");
  if (leaving) return;
  event.preventDefault();
  form.matches(".search") ? search(form) : send(form);
});

addEventListener("click", (event) => {
  const { target } = event;
  leaving = Boolean(target.closest(".editor a"));
  // The second half of a double click would land on the next memory.
  if (event.detail > 1 && target.closest("button")) event.preventDefault();
  if (!target.closest(".switcher")) one(".switcher").open = false;
  if (target.closest(".dismiss, .failed")) {
    event.preventDefault();
    one("#notice").replaceChildren();
  }
  const details = target.closest("summary")?.parentElement;
  if (details && !details.open && one("textarea", details)) {
    event.preventDefault();
    details.open = true;
    one("textarea", details).focus();
  }
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const modified = event.ctrlKey || event.metaKey;
  if (event.isComposing) return;
  if (key === "Enter" && modified) target.form?.requestSubmit();
  if (key === "Escape" && target.closest("details[open]")) {
    const details = target.closest("details");
    details.open = false;
    one("summary", details).focus();
  }
  if (modified || event.altKey || target.matches("input, textarea")) return;
  const control = { "/": "#q", n: ".add:not([open]) summary", u: "#undo" }[key];
  if (control && one(control)) {
    event.preventDefault();
    key === "/" ? one(control).select() : one(control).click();
  }
});

addEventListener("beforeunload", (event) => {
  if (!leaving && (drafts(document).length || one("[data-unsaved]"))) event.preventDefault();
});
