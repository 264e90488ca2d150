// The web page: its buttons, its live parts, a job's log and its viewer.
import { keepLive, localiseTimes, refresh } from "./live.js";
import { followLog } from "./log.js";
import { request, showTrouble, takeKey } from "./server.js";

takeKey();
localiseTimes(document);
keepLive();

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-post]");
  if (!button) return;
  button.closest("[popover]")?.hidePopover();
  try {
    await request(button.dataset.post, "POST");
    await refresh();
  } catch (error) {
    showTrouble(error.message, { lasting: true });
  }
});

document.querySelector("select[name=user]")?.addEventListener("change", (event) => event.target.form.submit());

const log = document.getElementById("log");
if (log) followLog(log);

const root = document.getElementById("viewer");
if (root) showResult(root);

function showResult(root) {
  const opening = openResult(root);
  // A large network takes a moment to open, and a click in the summary must not be lost meanwhile.
  document.addEventListener("click", async (event) => {
    const { element, kind } = event.target.dataset;
    if (!element) return;
    (await opening)?.find(element, kind);
    root.scrollIntoView({ block: "nearest" });
  });
}

async function openResult(root) {
  const { openViewer } = await import("./viewer.js");
  const address = (route, question) => `${root.dataset.job}/${route}?question=${encodeURIComponent(JSON.stringify(question))}`;
  return openViewer(root, {
    ask: (question) => request(address("view", question)),
    exportLink: (question, format) => `${address("export", question)}&format=${format}`,
    jobLink: (id) => `${document.body.dataset.base}/jobs/${encodeURIComponent(id)}`,
    opening: viewInAddress(),
    // The address holds what is shown, so that it survives a reload and can be sent to a colleague.
    remember: (view) => history.replaceState(null, "", `?view=${encodeURIComponent(JSON.stringify(view))}`),
  });
}

function viewInAddress() {
  try {
    return JSON.parse(new URLSearchParams(location.search).get("view"));
  } catch {
    return null;
  }
}
