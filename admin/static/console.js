// Refreshes the page in place. Every page also works without this script.
"use strict";

const INTERVAL = 2000;
const PATIENCE = 15000;
let paused = false;
let shownAt = new Date();

// Changes `old` into `fresh`, keeping every node that can stay. What the user has typed, ticked
// or focused lives in those nodes, so it stays with them.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // A form keeps the id that it was first shown with, or sending it again would seem new.
  if (old.matches("input[name=once]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

// A node with an id only ever becomes the node with that id: a tick must not pass to another row.
function identity(node) {
  return `${node.nodeName} ${node.getAttribute?.("id") ?? ""} ${node.getAttribute?.("name") ?? ""}`;
}

function morphChildren(old, fresh) {
  const unpaired = new Map();
  for (const node of old.childNodes) {
    if (!unpaired.has(identity(node))) unpaired.set(identity(node), []);
    unpaired.get(identity(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const kept = unpaired.get(identity(node))?.shift();
    if (kept) morph(kept, node);
    return kept ?? node;
  });
  for (const nodes of unpaired.values()) nodes.forEach((node) => node.remove());
  wanted.forEach((node, place) => {
    if (old.childNodes[place] !== node) old.insertBefore(node, old.childNodes[place] ?? null);
  });
}

function show(page) {
  const focused = document.activeElement;
  for (const region of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh) morph(region, fresh);
  }
  if (focused?.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  document.title = page.title;
  shownAt = new Date();
}

// Old figures must never pass for current ones.
function report(trouble) {
  const notice = document.getElementById("stale");
  const time = shownAt.toISOString().slice(11, 19);
  const text = trouble ? `${trouble}. This page is from ${time} UTC.` : "";
  if (notice.textContent !== text) notice.textContent = text;
  const button = document.getElementById("live");
  const state = trouble ? "Stale" : paused ? "Paused" : selecting() ? "Held" : "Live";
  if (button && button.dataset.state !== state) button.dataset.state = button.textContent = state;
}

function selecting() {
  const selection = getSelection();
  return !selection.isCollapsed && document.querySelector("main").contains(selection.anchorNode);
}

// Returns what went wrong, if anything did.
async function refresh() {
  let response, text;
  try {
    response = await fetch(location.href, {
      headers: { "X-Refresh": "1" },
      signal: AbortSignal.timeout(PATIENCE),
    });
    text = await response.text();
  } catch {
    return "The broker does not answer";
  }
  const page = new DOMParser().parseFromString(text, "text/html");
  if (page.getElementById("sign-in")) return "You are signed out; reload to sign in";
  // Once a page's subject has gone, what it said about that is wrong, and not merely old.
  const gone = response.status === 404 && page.getElementById("main");
  const waiting = document.getElementById("standby") && page.getElementById("standby");
  if (response.ok || gone || waiting) {
    if (!paused && !selecting()) show(page);
    return null;
  }
  return page.querySelector("[data-cause]")?.dataset.cause ?? `Error ${response.status}`;
}

async function keepFresh() {
  const started = performance.now();
  if (!document.hidden) report(paused || selecting() ? null : await refresh());
  // A broker that is slow to answer is asked less often.
  setTimeout(keepFresh, Math.max(INTERVAL, Math.min(PATIENCE, 25 * (performance.now() - started))));
}

// A search of a deep queue answers a stretch at a time. Go on until one holds a match.
async function searchOn() {
  const onward = document.querySelector("a[data-onward]");
  if (!onward) return;
  history.replaceState(null, "", onward.href);
  const trouble = await refresh();
  report(trouble);
  if (!trouble) setTimeout(searchOn, 50);
}

document.documentElement.classList.add("scripted");

document.getElementById("live")?.addEventListener("click", (event) => {
  paused = !paused;
  event.currentTarget.setAttribute("aria-pressed", paused);
  report(null);
});

// The second half of a double click may land on the next page, and on a button that nobody has read.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button, button[form]")) {
    event.preventDefault();
  }
});

document.addEventListener("click", ({ target }) => {
  if (!target.closest("#switcher")) document.getElementById("switcher")?.removeAttribute("open");
});

// What was typed comes back if the form did nothing, as when the session had ended.
function keepDraft(form) {
  const fields = [...form.querySelectorAll("[data-draft]")];
  const draft = JSON.parse(sessionStorage.getItem("draft") ?? "{}");
  sessionStorage.removeItem("draft");
  if (draft.url === location.href && !document.querySelector(".notices .good")) {
    for (const field of fields) field.value = draft[field.name] ?? field.value;
  }
  form.addEventListener("submit", () => {
    const typed = Object.fromEntries(fields.map((field) => [field.name, field.value]));
    try {
      sessionStorage.setItem("draft", JSON.stringify({ ...typed, url: location.href }));
    } catch {
      // A draft beyond the browser's quota is not kept.
    }
  });
}

document.querySelectorAll("form:has([data-draft])").forEach(keepDraft);

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-tick-all]")) return;
  for (const box of target.form.querySelectorAll("tbody [type=checkbox]")) {
    box.checked = target.checked;
  }
});

document.addEventListener("keydown", (event) => {
  const search =
    document.querySelector("main [type=search]") ?? document.querySelector("[type=search]");
  const plain = !event.ctrlKey && !event.metaKey && !event.target.matches("input, textarea");
  if (event.key === "/" && search && plain) {
    event.preventDefault();
    search.focus();
  }
  if (event.key === "Escape") document.getElementById("switcher")?.removeAttribute("open");
});

if (document.getElementById("live")) setTimeout(keepFresh, INTERVAL);
else searchOn();
