// One failed attempt: its diagnosis, the offending block in the request, and the diff beside it.

import { h } from "../dom.js";
import { errorName, words } from "../format.js";
import {
  badge, code, facts, heading, notFound, section, sentence, sessionLink, time, turnLink,
} from "../parts/basics.js";
import { bodyCaption } from "../parts/body-caption.js";
import { change, loadRequest, requestAndDiff } from "../parts/request.js";
import { href } from "../routes.js";

export const SECTION = "errors";

const QUERY = `query Error($id: ID!) {
  error(id: $id) {
    id at kind status message harnessMessage verdict provider model requestId rawText
    session { id name }
    turn { id number outcome }
    lastGoodTurn { id number }
    capture { id response { size downloadPath } }
    cause {
      code pointer explanation fix origin evidence
      firstSentIn { id number }
      producedBy { id number }
      alterations { kind pointer summary before after }
      dispatchLog(first: 8) { nodes { seq type } }
    }
    findings { id at author summary fix }
  }
  activityCursor
}`;
const EXPLAIN = "query InspectorExplain($id: ID!) { explain(id: $id) }";
const VERDICTS = {
  NOT_THE_REQUEST: "The request did not cause this failure.",
  UNEXPLAINED: "No rule explains this failure.",
};

export const question = ({ id = "" }) => ({ query: QUERY, variables: { id } });
export const sessionId = ({ error }) => error?.session?.id;

export async function complete(data, visit) {
  const { error } = data;
  if (!error) return data;
  const [sent, explained] = await Promise.all([
    loadRequest(visit, error.capture, error.lastGoodTurn),
    error.cause ? null : visit.ask(EXPLAIN, { id: error.id }),
  ]);
  return { ...data, ...explained, sent };
}

export function render({ error, sent, explain }, visit) {
  if (!error) return notFound("error", visit.params.id);
  const { cause, session } = error;
  const kind = errorName(error.kind);
  return [
    heading(kind[0].toUpperCase() + kind.slice(1),
      [h("a", { href: href("errors") }, "Errors"), sessionLink(session, error.id), turnLink(error.turn)],
      error.status !== null && badge(`HTTP ${error.status}`, error.status >= 400 && "bad"),
      error.turn?.outcome === "OK" && badge("a retry succeeded", "good")),
    h("pre.notice.bad", error.message),
    facts({
      When: time(error.at),
      Provider: error.provider,
      Model: error.model,
      "Request id": code(error.requestId),
      Id: code(error.id),
    }),
    section("Diagnosis", h("div.card.padded",
      cause ? diagnosis(cause, session) : [h("p.verdict", VERDICTS[error.verdict]), h("pre.quiet", explain)])),
    requestAndDiff(sent, visit, cause?.pointer == null ? [] : [cause.pointer]),
    cause?.alterations.length > 0 && section("How the reply was altered before it was sent back",
      h("ul.card.rows", cause.alterations.map((each) => change(each)))),
    error.findings.length > 0 && section("Findings", h("ul.card.rows", error.findings.map(finding))),
    error.harnessMessage && error.harnessMessage !== error.message
      ? section("As the harness reported it", h("pre.card.padded", error.harnessMessage))
      : null,
    // With no response, rawText is the harness's report again.
    error.rawText && error.capture?.response ? response(error, visit) : null,
  ];
}

function diagnosis(cause, session) {
  const entries = (session && cause.dispatchLog?.nodes) || [];
  const entryLink = ({ seq, type }) => h("a", { href: href("state", { id: session.id, seq }) }, type);
  return [
    h("p.verdict", sentence(cause.explanation)),
    facts({
      Fix: sentence(cause.fix),
      Where: h("span.line", code(cause.pointer), badge(cause.code),
        cause.firstSentIn && h("span", "first sent in ", turnLink(cause.firstSentIn))),
      Origin: [h("strong", words(cause.origin)), sentence(` · ${cause.evidence} `), turnLink(cause.producedBy)],
      "Just before": entries.length > 0 && h("span.links", entries.map(entryLink)),
    }, "down"),
  ];
}

function response({ capture, rawText }, visit) {
  return section("Response",
    h("div.card", bodyCaption(capture.response, rawText, visit), h("pre.padded", rawText)));
}

function finding({ id, at, author, summary, fix }) {
  return h("li", { key: id },
    h("p", summary),
    fix && h("p", h("strong", "Fix: "), fix),
    h("p.quiet.small", `${author} · `, time(at)));
}
