// The page's requests to its server.

const KEY_NAME = "forebay-key";
const SESSION_NAME = "forebay-session";
let hasLastingTrouble = false;

/**
 * Signing in hands the page its key for changes in the address. It moves to storage, which only this origin can read.
 * Any site can link to such an address, so only the first key of a session counts.
 */
export function takeKey() {
  const key = location.hash.match(/^#key=([\w-]+)$/)?.[1];
  if (!key) return;
  const { session } = document.body.dataset;
  if (localStorage.getItem(SESSION_NAME) !== session) {
    localStorage.setItem(KEY_NAME, key);
    localStorage.setItem(SESSION_NAME, session);
  }
  history.replaceState(null, "", location.pathname + location.search);
}

/** The JSON of a reply. Throws an error whose message can be shown. */
export async function request(address, method = "GET") {
  const headers = { Accept: "application/json" };
  if (method === "POST") {
    headers["Forebay-Key"] = localStorage.getItem(KEY_NAME) ?? "";
    hasLastingTrouble = false;
  }
  const response = await fetch(address, { method, headers }).catch(() => {
    throw new Error("Forebay does not answer.");
  });
  const body = await response.json().catch(() => null);
  if (!response.ok) throw new Error(body?.error?.message ?? `Forebay answered with the status ${response.status}.`);
  return body;
}

/** Shows a message across the page, or with no text hides it. A lasting one stays until the next change is tried. */
export function showTrouble(text, { lasting = false } = {}) {
  if (hasLastingTrouble && !text) return;
  hasLastingTrouble = lasting;
  const banner = document.getElementById("trouble");
  banner.textContent = text;
  banner.hidden = !text;
}
