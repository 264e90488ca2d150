// Shows a job's log as it grows.
import { poll } from "./polling.js";
import { request } from "./server.js";

const CHARACTERS_MAX = 200_000;
const CUT = "[Earlier lines are left out here. The download has them.]\n";

export async function followLog(log) {
  let offset = 0;

  async function readMore() {
    // The page's own banner says when the server is out of reach.
    const reply = await request(`${log.dataset.source}?offset=${offset}`).catch(() => null);
    if (!reply) return true;
    const isAtEnd = log.scrollTop + log.clientHeight >= log.scrollHeight - 20;
    if (reply.is_cut) log.textContent = CUT;
    if (reply.text) log.append(reply.text);
    if (log.textContent.length > CHARACTERS_MAX) log.textContent = CUT + log.textContent.slice(-CHARACTERS_MAX / 2);
    if (isAtEnd) log.scrollTop = log.scrollHeight;
    offset = reply.offset;
    return reply.is_open;
  }

  if (await readMore()) poll(readMore);
}
