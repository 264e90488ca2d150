// Keeps the parts of a page that are marked data-live up to date, without disturbing the focus or a selection.
import { poll } from "./polling.js";
import { showTrouble } from "./server.js";

const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const PATIENCE_MS = 15000; // A server behind a broken network refuses nothing: it only never answers.
let latestRefresh = 0;
let freshAt = new Date();

export function keepLive() {
  // The address of a problem can be that of an export, which must not be made again and again.
  if (document.body.dataset.version !== "problem") poll(refresh);
}

export async function refresh() {
  const number = ++latestRefresh;
  const options = { headers: { "Forebay-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(location.href, options).catch(() => null);
  const html = await response?.text().catch(() => null);
  if (number !== latestRefresh) return;
  if (html == null || response.status >= 500) {
    const since = freshAt.toLocaleTimeString([], CLOCK);
    showTrouble(`Forebay does not answer, so this page is as it was at ${since}. It keeps trying.`);
    return;
  }
  const fresh = new DOMParser().parseFromString(html, "text/html");
  if (!fresh.body.dataset.base) {
    showTrouble("This address no longer works. If forebay ui was started again, open the link that it has printed.");
    return;
  }
  if (response.status === 401 || fresh.body.dataset.version !== document.body.dataset.version) {
    location.reload();
    return;
  }
  showTrouble("");
  freshAt = new Date();
  document.title = fresh.title;
  localiseTimes(fresh);
  for (const part of document.querySelectorAll("[data-live]")) {
    const freshPart = fresh.getElementById(part.id);
    if (freshPart) update(part, freshPart);
  }
}

export function localiseTimes(root) {
  const today = new Date();
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const year = date.getFullYear() === today.getFullYear() ? undefined : "numeric";
    const isToday = date.toDateString() === today.toDateString();
    const day = isToday ? "today" : date.toLocaleDateString("en-GB", { day: "numeric", month: "short", year });
    time.title = time.textContent;
    time.textContent = `${day} ${date.toLocaleTimeString("en-GB", CLOCK)}`;
  }
}

/** Makes a node like its fresh copy, and touches only what differs. A node with an id is only ever matched by that. */
function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue; // What is open is the reader's choice.
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const freshChildren = [...fresh.childNodes].filter(isContent);
  const freshIds = new Set(freshChildren.map((child) => child.id));
  for (const child of [...node.children]) {
    if (child.id && !freshIds.has(child.id)) child.remove();
  }
  const unused = [...node.childNodes].filter(isContent);
  for (const freshChild of freshChildren) {
    const place = unused.findIndex((child) => child.nodeName === freshChild.nodeName && child.id === freshChild.id);
    if (place < 0) {
      node.insertBefore(freshChild, unused[0] ?? null);
      continue;
    }
    const passed = unused.splice(0, place + 1);
    update(passed.pop(), freshChild);
    for (const child of passed) child.remove();
  }
  for (const child of unused) child.remove();
}

/** Blank text is left alone, so that it cannot be matched at the cost of an element. */
function isContent(node) {
  return node.nodeType !== Node.TEXT_NODE || node.nodeValue.trim() !== "";
}
