// The server's public API. Every URL is relative, because a host may mount the app under any path.

import { authorisedFetch } from "../token.js";

const ACTIVITY = `subscription InspectorActivity($sessionId: ID, $after: String) {
  activity(sessionId: $sessionId, after: $after) { turn { id } error { turn { id } } entry { turn { id } } }
}`;
// The query log is for what agents ask, which a page that keeps refreshing would crowd out.
const UNLOGGED = "graphql?log=0";
const LONG_INTEGER = /^-?\d{16,}$/;

/** The answer's `data`, and the `errors` of any fields that failed. With no data at all, it throws. */
export async function ask(query, variables, signal) {
  const response = await post(query, variables, "application/json", signal);
  const { data, errors = [] } = parse(await response.text());
  if (!data) throw new Error(errors.map((error) => error.message).join(" "));
  return { data, errors };
}

/** Calls `changed` with the id of the turn concerned, if any, for all activity after a cursor, until the stream ends. */
export async function follow({ sessionId, after, signal, begun, changed }) {
  const response = await post(ACTIVITY, { sessionId, after }, "text/event-stream", signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  begun();
  let unfinished = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((each) => each.startsWith("data: {"))) {
      const { turn, error, entry } = JSON.parse(line.slice("data: ".length)).data?.activity ?? {};
      changed((turn ?? error?.turn ?? entry?.turn)?.id);
    }
  }
}

/** A link could not carry the token, so the body is fetched and then saved. */
export async function download(downloadPath, name) {
  const response = await checked(await authorisedFetch(`.${downloadPath}`));
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}

async function post(query, variables, accept, signal) {
  const headers = { accept, "content-type": "application/json" };
  const body = JSON.stringify({ query, variables });
  const response = await authorisedFetch(UNLOGGED, { method: "POST", headers, body, signal }).catch((cause) => {
    throw new Error("The server cannot be reached. This page goes on when it is back.", { cause });
  });
  return checked(response);
}

async function checked(response) {
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Error(refusal.errors?.[0]?.message ?? `The server answered with status ${response.status}.`);
}

/** A recorded integer keeps its digits, also where a float has too few. */
function parse(text) {
  if (!/[:,[]-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) => (LONG_INTEGER.test(context?.source) ? BigInt(context.source) : value));
}
