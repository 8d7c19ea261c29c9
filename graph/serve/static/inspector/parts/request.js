// A request as it was sent, beside what changed in it since an earlier one.

import { h } from "../dom.js";
import { counted } from "../format.js";
import { code, section, sentence, statusBadge, turnLink } from "./basics.js";
import { bodyCaption } from "./body-caption.js";
import { jsonTree } from "./json-tree.js";

const MOST_CHANGES = 50;
const QUERY = `query InspectorRequest($id: ID!, $against: ID) {
  capture(id: $id) {
    id
    request { json text size omission downloadPath }
    diff(against: $against, limit: ${MOST_CHANGES + 1}) { kind pointer summary before after }
  }
}`;

/** A request can be large and never changes, so it is read once. */
export async function loadRequest(visit, capture, earlierTurn) {
  if (!capture) return null;
  const key = `request ${capture.id} ${earlierTurn?.id}`;
  visit.kept[key] ??= (await visit.ask(QUERY, { id: capture.id, against: earlierTurn?.id })).capture;
  return visit.kept[key] && { ...visit.kept[key], earlierTurn };
}

export function requestAndDiff(sent, visit, marks) {
  const absent = (reason) => section("Request", h("p.quiet", reason));
  if (!sent) return absent("This call did not pass through the proxy, so its request is unknown.");
  if (!sent.request) return absent("Retention has dropped this request.");
  return h("div.columns", request(sent, visit, marks), diff(sent, marks));
}

function request({ id, request: payload }, visit, marks) {
  const { json, text, omission } = payload;
  return section("Request",
    h("div.card",
      bodyCaption(payload, json === null ? text : null, visit),
      omission && h("p.notice.warn", omission),
      h("div.scrolls", { tabindex: 0 }, json === null ? h("pre", text) : jsonTree(json, visit, { name: id, marks }))));
}

function diff({ diff: changes, earlierTurn }, marks) {
  if (!changes) return section("Diff", h("p.card.padded.quiet", "There is no earlier request to compare with."));
  const count = changes.length > MOST_CHANGES ? `The first ${MOST_CHANGES} changes` : counted(changes.length, "change");
  return section("Diff",
    h("div.card",
      h("p.caption", h("span", `${count} since `, turnLink(earlierTurn) ?? "the request before")),
      h("ul.rows.scrolls", { tabindex: 0 }, changes.slice(0, MOST_CHANGES).map((each) => change(each, marks)))));
}

export function change({ kind, pointer, summary, before, after }, marks = []) {
  // A removed element's pointer leads into the earlier request.
  const holdsMark = kind !== "REMOVED" && marks.some((mark) => `${mark}/`.startsWith(`${pointer}/`));
  return h("li.change", { class: holdsMark && "implicated" },
    h("p.line", statusBadge(kind), code(pointer), holdsMark && h("span.quiet.small", "holds the marked block")),
    before === null && after === null && h("p", sentence(summary)),
    before !== null && h("del", before),
    after !== null && h("ins", after));
}
