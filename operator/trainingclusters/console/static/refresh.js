// Keeps the page up to date. It fetches its own URL again and again, and changes only the nodes that differ,
// so that the scroll position, the focus, a selection and half-typed text all stay.

const PAUSE_MS = 1500;
const HIDDEN_PAUSE_MS = 30000; // A hidden tab only has its title to keep up to date.
const LOADING_PAUSE_MS = 200;
const TYPING_PAUSE_MS = 150;
const SILENCE_MS = 10000; // Without an answer for this long, the page is marked as stale.

let answered = Date.now();
let timer;
let request;

function schedule(delay) {
  clearTimeout(timer);
  request?.abort();
  timer = setTimeout(refresh, delay);
}

async function refresh() {
  const own = (request = new AbortController());
  let pause = PAUSE_MS;
  try {
    const response = await fetch(location.href, { signal: own.signal });
    if (response.headers.has("Content-Disposition")) {
      // This page said why a file could not be had. Now it can, so go back to the page that offers it.
      location.pathname = location.pathname.replace(/\/[^/]+$/, "");
      return;
    }
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (!fresh.getElementById("main")) throw new Error(`HTTP ${response.status} without a page`);
    update(document.body, fresh.body);
    document.title = fresh.title;
    document.documentElement.classList.remove("offline");
    document.dispatchEvent(new Event("refreshed"));
    answered = Date.now();
    if (response.status === 202) pause = LOADING_PAUSE_MS;
  } catch {
    if (own.signal.aborted) return;
    markOffline();
  }
  schedule(document.hidden ? HIDDEN_PAUSE_MS : pause);
}

function markOffline() {
  document.documentElement.classList.add("offline");
  if (!document.title.startsWith("Stale")) document.title = `Stale · ${document.title}`;
}

// This goes by the wall clock, so it also catches a server that hangs and a laptop that has slept.
function checkSilence() {
  if (Date.now() - answered > SILENCE_MS + (document.hidden ? 4 * HIDDEN_PAUSE_MS : 0)) markOffline();
}

// Makes `old` equal to `fresh`. It leaves alone what the user has opened, and the cell that Tab leads to.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !(name === "tabindex" && old.hasAttribute(name))) {
      old.setAttribute(name, value);
    }
  }
  updateChildren(old, fresh);
}

// A child with an id is matched by it, so that a row which moves stays the same element. Others match in order.
function updateChildren(parent, fresh) {
  const unused = Map.groupBy([...parent.childNodes].reverse(), kind);
  const wanted = [...fresh.childNodes].map((child) => {
    const match = unused.get(kind(child))?.pop();
    if (match) update(match, child);
    return match ?? child;
  });
  for (const child of [...unused.values()].flat()) child.remove();
  // Moving an element takes its focus away, so the one that has it stays and the others move around it.
  let next = null;
  for (const child of wanted.reverse()) {
    const inPlace = child.parentNode === parent && child.nextSibling === next;
    if (!inPlace && !child.contains(document.activeElement)) parent.insertBefore(child, next);
    next = child;
  }
}

function kind(node) {
  return `${node.nodeName}#${node.id ?? ""}`;
}

// A search shows its result while it is being typed, and is kept in the URL.
document.addEventListener("input", ({ target }) => {
  const url = new URL(target.form.action);
  url.search = new URLSearchParams([...new FormData(target.form)].filter(([, value]) => value));
  history.replaceState(null, "", url);
  schedule(TYPING_PAUSE_MS);
});

document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  checkSilence();
  schedule(0);
});

setInterval(checkSilence, 1000);
schedule(document.body.hasAttribute("data-loading") ? LOADING_PAUSE_MS : PAUSE_MS);
