// Every page works without this script. It adds search as you type, changes in place, and shortcuts.
// It must never lose what the person typed or ticked.

const SEARCH_DELAY_MS = 120;
const SHORTCUTS = { "/": "#q", n: ".add:not([open]) summary", u: "#undo" };

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const fieldsOf = (form, button) => new URLSearchParams(new FormData(form, button));

// Drafts

function isEdited(form) {
  return all("textarea, input:not([type=hidden]), select", form).some((field) => {
    if (field.type === "checkbox") return field.checked !== field.defaultChecked;
    if (field.options) return field.selectedIndex > 0 && !field.selectedOptions[0].defaultSelected;
    return field.value !== field.defaultValue;
  });
}

// A form that the person closed was cancelled. The server marks text that it has sent back unsaved.
const isOpen = (form) => !form.closest("details:not([open])");
const isDraft = (form) => isEdited(form) || form.matches("[data-unsaved]");
const drafts = (root) => all("form.compose", root).filter(isDraft);

// Puts a draft's own elements back into a page that was just replaced, so every field stays as it was.
// If the new page has no place for it, it waits at the top.
function keepDraft(form) {
  const holder = form.closest("details") ?? form;
  const fresh = document.getElementById(form.getAttribute("id"));
  if (fresh) (fresh.closest("details") ?? fresh).replaceWith(holder);
  else if (isOpen(form)) one("#unsaved").append(form.closest(".memory") ?? holder);
}

// Replaces a part of this page with the same part of a reply. `answered` is a form that the reply supersedes.
function show(selector, { page, url }, answered) {
  const part = one(selector);
  const focused = document.activeElement;
  const kept = [...drafts(part), ...drafts(one("#unsaved"))].filter((form) => form !== answered);
  const ticked = all(".pick:checked", part).map((box) => box.id);
  const searchForm = one(".search", part);

  one("#unsaved").replaceChildren();
  part.replaceChildren(...one(selector, page).childNodes);
  one("#notice").replaceChildren(...one("#notice", page).childNodes);
  history.replaceState(null, "", url);
  document.title = page.title;

  kept.forEach(keepDraft);
  for (const id of ticked) document.getElementById(id)?.click();
  if (searchForm?.contains(focused)) one(".search")?.replaceWith(searchForm);
  if (focused.isConnected) focused.focus({ preventScroll: true });
  countTicked();
}

// Requests

async function load(url, options) {
  let response, text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("No answer. Is soul-mcp ui still running? What you typed is still here.");
  }
  const page = new DOMParser().parseFromString(text, "text/html");
  const refusal = one("#error", page);
  if (refusal) throw Object.assign(new Error(), { nodes: [...refusal.childNodes] });
  if (!one("main", page)) throw new Error(text);
  return { page, url: response.url, redirected: response.redirected };
}

function complain(error) {
  if (error.name === "AbortError") return;
  const toast = Object.assign(document.createElement("p"), { className: "toast failed" });
  toast.append(...(error.nodes ?? [error.message]));
  one("#notice").replaceChildren(toast);
}

// Requests run one after another, so a click during a slow one is neither dropped nor overtaken.
let queue = Promise.resolve();
function enqueue(request) {
  queue = queue.then(request).catch(complain);
}

let searchTimer, searching;

function stopSearching() {
  clearTimeout(searchTimer);
  searching?.abort();
}

function search(form) {
  stopSearching();
  searching = new AbortController();
  const { signal } = searching;
  const fields = [...fieldsOf(form)].filter(([, value]) => value);
  const url = `${form.action}?${new URLSearchParams(fields)}`;
  enqueue(async () => show("#results", await load(url, { signal })));
}

const waiting = new Set();

// While a form waits for its answer it cannot be edited, since the answer clears it.
function setBusy(form, busy) {
  (form.closest(".memory") ?? form).setAttribute("aria-busy", busy);
  for (const field of all("textarea, input", form)) field.readOnly = busy;
}

function send(form, button) {
  const body = fieldsOf(form, button);
  const key = String(body);
  if (waiting.has(key)) return;
  waiting.add(key);
  setBusy(form, true);
  enqueue(async () => {
    let reply;
    try {
      reply = await load(location.href, { method: "POST", body });
    } finally {
      waiting.delete(key);
      setBusy(form, false);
    }
    if (reply.redirected && form.matches(".editor")) leave(reply.url);
    else showOutcome(form, reply);
  });
}

function showOutcome(form, reply) {
  const position = all(".memory").indexOf(form.closest(".memory"));
  const samePage = reply.redirected && new URL(reply.url).pathname === location.pathname;
  form.reset();
  show("main", reply, form);
  if (!samePage) scrollTo(0, 0);
  if (document.activeElement !== document.body) return;
  const fresh = one(".fresh");
  fresh?.scrollIntoView({ block: "nearest" });
  const next = fresh ?? all(".memory")[position];
  ((next && one(".actions :is(a, button)", next)) ?? one("main")).focus({ preventScroll: true });
}

let leaving = false;

function leave(url) {
  leaving = true;
  location.assign(url);
}

// Selecting many

function countTicked() {
  const count = one("#ticked");
  if (count) count.textContent = `${all(".pick:checked").length} selected`;
}

function tickAll(ticked) {
  for (const box of all(".pick")) box.checked = ticked;
  countTicked();
}

// Events

addEventListener("input", ({ target }) => {
  if (target.matches(".pick")) countTicked();
  if (!target.closest(".search")) return;
  stopSearching();
  searchTimer = setTimeout(search, SEARCH_DELAY_MS, target.form);
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post" && !form.matches(".search")) return;
  event.preventDefault();
  if (form.matches(".search")) search(form);
  else send(form, event.submitter);
});

addEventListener("click", (event) => {
  const { target } = event;
  leaving = Boolean(target.closest(".discard"));
  // The second half of a double click would land on the next memory.
  if (event.detail > 1 && target.closest("button")) event.preventDefault();
  if (!target.closest(".switcher")) one(".switcher").open = false;
  if (target.closest("[data-tick]")) tickAll(target.dataset.tick === "all");
  if (target.matches(".dismiss, .failed")) {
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
  const command = event.ctrlKey || event.metaKey;
  if (event.isComposing) return;
  if (key === "Enter" && command && target.closest("form.compose")) target.form.requestSubmit();
  if (key === "Escape" && target.closest("details[open]")) {
    const details = target.closest("details");
    details.open = false;
    one("summary", details).focus();
  }
  if (command || event.altKey || target.matches("input:not([type=checkbox]), textarea, select")) return;
  const control = Object.hasOwn(SHORTCUTS, key) && one(SHORTCUTS[key]);
  if (!control) return;
  event.preventDefault();
  if (key === "/") control.select();
  else control.click();
});

addEventListener("beforeunload", (event) => {
  if (!leaving && (waiting.size || drafts(document).some(isOpen))) event.preventDefault();
});

addEventListener("pageshow", () => {
  leaving = false;
  countTicked();
});

document.documentElement.classList.add("scripted");
