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

const pageOf = ({ pathname, search }) => pathname + search;
let shownPage = pageOf(location);

// Replaces a part of this page with the same part of a reply. `answered` is a form that the reply supersedes.
function show(selector, { page, url }, answered) {
  const part = one(selector);
  const focused = document.activeElement;
  const kept = [...drafts(part), ...drafts(one("#unsaved"))].filter((form) => form !== answered);
  const searchForm = one(".search", part);

  one("#unsaved").replaceChildren();
  part.replaceChildren(...one(selector, page).childNodes);
  one("#notice").replaceChildren(...one("#notice", page).childNodes);
  // The editor's address holds the version that its text is based on, so it stays in the history as it is.
  if (answered?.matches(".editor")) history.pushState(null, "", url);
  else history.replaceState(null, "", url);
  shownPage = pageOf(location);
  document.title = page.title;

  kept.forEach(keepDraft);
  if (searchForm?.contains(focused)) one(".search")?.replaceWith(searchForm);
  if (focused.isConnected) focused.focus({ preventScroll: true });
  showTicks();
}

// Requests

async function load(url, options) {
  let response, text;
  try {
    response = await fetch(url, options);
    text = await response.text();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new Error("No answer. The page ends with the program that opened it. What you typed is still here.");
  }
  const page = new DOMParser().parseFromString(text, "text/html");
  const refusal = one("#error", page);
  if (refusal) throw Object.assign(new Error(), { nodes: [...refusal.childNodes] });
  if (!one("main", page)) throw new Error(text);
  return { page, url: response.url, redirected: response.redirected };
}

// A refusal of what was typed stands in its form, where it is seen and covers nothing.
function complain(error, form) {
  if (error.name === "AbortError") return;
  const toast = Object.assign(document.createElement("p"), { className: "toast failed", role: "alert" });
  toast.append(...(error.nodes ?? [error.message]));
  one(".failed")?.remove();
  if (form?.matches(".compose") && form.isConnected) form.append(toast);
  else one("#notice").replaceChildren(toast);
  toast.scrollIntoView({ block: "nearest" });
}

// Requests run one after another, so a click during a slow one is neither dropped nor overtaken.
let queue = Promise.resolve();
function enqueue(request, form) {
  queue = queue.then(request).catch((error) => complain(error, form));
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
  if (form.matches("#many")) {
    body.delete("id");
    for (const id of ticks()) body.append("id", id);
  }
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
    tick(body.getAll("id"), false);
    showOutcome(form, reply);
  }, form);
}

function showOutcome(form, reply) {
  const position = all(".memory").indexOf((form.matches("#many") ? lastBox : form)?.closest(".memory"));
  const samePage = reply.redirected && new URL(reply.url).pathname === location.pathname;
  form.reset();
  show("main", reply, form);
  if (!samePage) scrollTo(0, 0);
  if (document.activeElement !== document.body) return;
  // After a change to a row or a selection the person stays where they were, even if the row has gone elsewhere.
  const stays = samePage && (position >= 0 || form.matches("#many"));
  const next = stays ? all(".memory")[position] : one(".fresh");
  if (!stays) next?.scrollIntoView({ block: "nearest" });
  ((next && one(".actions :is(a, button)", next)) ?? one("main")).focus({ preventScroll: true });
}

// Selecting many

// The ticks are kept with the browser's tab, so they outlast a search and a new page.
const ticks = () => JSON.parse(sessionStorage.getItem(one("#many")?.dataset.selection)) ?? [];
let lastBox;

function tick(ids, ticked) {
  const others = ticks().filter((id) => !ids.includes(id));
  sessionStorage.setItem(one("#many").dataset.selection, JSON.stringify(ticked ? [...others, ...ids] : others));
  showTicks();
}

function showTicks() {
  if (!one("#many")) return;
  const ids = ticks();
  for (const box of all(".pick")) box.checked = ids.includes(box.value);
  const unseen = ids.length - all(".pick:checked").length;
  one("#ticked").textContent = `${ids.length} selected${unseen ? `, ${unseen} of them not on this page` : ""}`;
  one("#many").classList.toggle("in-use", ids.length > 0 && Boolean(one(".pick, .search[role=search]")));
}

// Events

addEventListener("input", ({ target }) => {
  if (target.matches(".pick")) tick([(lastBox = target).value], target.checked);
  // A list of copies is for the words that it was made with.
  if (target.matches("#words")) one("#sweep")?.toggleAttribute("hidden", target.value.trim() !== target.defaultValue);
  if (!target.closest(".search")) return;
  stopSearching();
  searchTimer = setTimeout(search, SEARCH_DELAY_MS, target.form);
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (event.submitter?.formMethod === "dialog") return;
  if (form.method !== "post" && !form.matches(".search")) return;
  event.preventDefault();
  if (form.matches(".search")) search(form);
  else send(form, event.submitter);
});

addEventListener("click", (event) => {
  const { target } = event;
  // The second half of a double click would land on the next memory.
  if (event.detail > 1 && target.closest("button")) event.preventDefault();
  if (!target.closest(".switcher")) one(".switcher").open = false;
  if (target.dataset.tick === "all") tick(all(".memory:not(.weak) .pick").map((box) => box.value), true);
  if (target.dataset.tick === "none") {
    tick(ticks(), false);
    lastBox?.focus();
  }
  if (target.matches(".dismiss, .failed")) {
    event.preventDefault();
    target.closest(".toast").remove();
  }
  const details = target.closest("summary")?.parentElement;
  if (details?.matches(".add, .correct") && !details.open) {
    event.preventDefault();
    details.open = true;
    one("textarea, input:not([type=hidden])", details).focus();
  }
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const command = event.ctrlKey || event.metaKey;
  if (event.isComposing) return;
  if (key === "Enter" && command && target.closest("form.compose")) target.form.requestSubmit(one("button", target.form));
  if (key === "Enter" && target.matches(".pick")) {
    lastBox = target;
    one("#ticked").focus();
  }
  if (key === "Escape" && target.closest("#many")) lastBox?.focus();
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
  if (waiting.size || drafts(document).some(isOpen)) event.preventDefault();
});

addEventListener("pageshow", ({ persisted }) => {
  // A notice is used once, also if the browser has kept the whole page for Back.
  if (persisted) one("#notice").replaceChildren();
  showTicks();
});

addEventListener("popstate", () => {
  if (pageOf(location) !== shownPage) location.reload();
});

document.documentElement.classList.add("scripted");
