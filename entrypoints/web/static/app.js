// The viewer inside a host, as an MCP App. It speaks JSON-RPC with the host, and asks Forebay through a tool.
import { element, fill, notice } from "./dom.js";
import { openViewer } from "./viewer.js";

const appRoot = document.getElementById("viewer");
const awaited = new Map();
let requestsSent = 0;
let plotArguments = {};

function sendToHost(message) {
  window.parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

function askHost(method, params) {
  const id = ++requestsSent;
  sendToHost({ id, method, params });
  return new Promise((resolve, reject) => awaited.set(id, { resolve, reject }));
}

window.addEventListener("message", ({ source, data }) => {
  if (source !== window.parent || data?.jsonrpc !== "2.0") return;
  if (data.method === "ui/notifications/tool-input") {
    plotArguments = data.params.arguments ?? {};
  } else if (data.method === "ui/notifications/tool-result") {
    showPlot(data.params);
  } else if (data.method === "ui/notifications/tool-cancelled") {
    fill(appRoot, notice("", "The call was cancelled."));
  } else if (data.method && "id" in data) {
    sendToHost({ id: data.id, result: {} }); // A ping, or the notice that the frame is about to go.
  } else if (awaited.has(data.id)) {
    const { resolve, reject } = awaited.get(data.id);
    awaited.delete(data.id);
    if (data.error) reject(new Error(data.error.message));
    else resolve(data.result);
  }
});

function bodyOf(result) {
  const text = result.content?.find((part) => part.type === "text")?.text ?? "The host gave no reply.";
  try {
    return JSON.parse(text);
  } catch {
    return { error: { message: text } };
  }
}

async function askForebay(question) {
  const call = { name: "view_calculation_result", arguments: { ...question, job_id: plotArguments.job_id } };
  const result = await askHost("tools/call", call);
  const answer = result._meta?.["io.forebay/view"];
  if (!answer) throw new Error(bodyOf(result).error.message);
  return answer;
}

async function showPlot(result) {
  const body = bodyOf(result);
  const picture = result.content?.find((part) => part.type === "image");
  if (body.error || !picture) {
    fill(appRoot, notice("error", body.error?.message ?? `The job is ${body.data.status}, and has no result to show.`));
    return;
  }
  const { timeout_seconds, wait_seconds, partial, ...selection } = plotArguments;
  const contents = await askForebay({ ...selection, show: "contents" }).catch(() => null);
  if (contents?.opening) {
    await openViewer(appRoot, { ask: askForebay, contents, opening: contents.opening, isEmbedded: true });
    return;
  }
  // The viewer has no such view, or the host lets it ask nothing, or the result has expired since.
  const image = element("img", { src: `data:${picture.mimeType};base64,${picture.data}`, alt: body.data.title });
  fill(appRoot, image, (body.data.warnings ?? []).map((warning) => notice("warning", warning)));
}

await askHost("ui/initialize", {
  protocolVersion: "2026-01-26",
  appInfo: { name: "Forebay", version: "1" },
  appCapabilities: {},
});
sendToHost({ method: "ui/notifications/initialized" });
new ResizeObserver(() => {
  const height = Math.ceil(document.body.getBoundingClientRect().height);
  sendToHost({ method: "ui/notifications/size-changed", params: { height } });
}).observe(document.body);
