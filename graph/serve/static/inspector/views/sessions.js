// What needs a look now, and every session.

import { h } from "../dom.js";
import { compact, whole } from "../format.js";
import { badge, heading, nameOf, pager, section, sessionLink, table, time } from "../parts/basics.js";
import { connecting } from "../parts/connecting.js";
import { graphiqlHref, href } from "../routes.js";

export const SECTION = "sessions";

const MOST_ITEMS = 6;
const QUERY = `query Sessions($after: String) {
  workingSet {
    items { source id summary query at sessionId }
    omitted
    failedSources { source reason }
  }
  sessions(first: 50, after: $after) {
    totalCount
    pageInfo { hasNextPage endCursor }
    nodes {
      id name model client phase contextTokens lastActiveAt
      parent { id name }
      turns { totalCount }
      errors { totalCount }
      warnings { totalCount }
    }
  }
  running: turns(outcome: RUNNING, first: 1) { nodes { id } }
  server { upstreams { name } }
  activityCursor
}`;

const inTimeline = (item) => href("session", { id: item.sessionId, at: item.id });
// Each source's label and tone, and the view of its items. Without a view, an item opens as its query.
const SOURCES = {
  errors: ["error", "bad", (item) => href("error", { id: item.id })],
  warnings: ["warning", "warn", inTimeline],
  toolCalls: ["tool call", "warn", inTimeline],
  dispatches: ["event", "bad", (item) => href("state", { id: item.sessionId, seq: item.id })],
  problems: ["request", "warn"],
  cacheBreaks: ["cache", "warn", (item) => href("turn", { id: item.id })],
  findings: ["finding", "good"],
};

export const question = ({ after }) => ({ query: QUERY, variables: { after } });
export const needsPolling = ({ running }) => running.nodes.length > 0;

export function render({ workingSet, sessions, server }, visit) {
  if (!sessions.totalCount) return connecting(server.upstreams);
  const count = (page, tone) => (page.totalCount ? badge(whole(page.totalCount), tone) : null);
  return [
    heading("Sessions"),
    !visit.params.after && working(workingSet, visit),
    section("All sessions",
      table(sessions.nodes, [
        ["Session", title, "main"],
        ["Model", (session) => session.model, "optional"],
        ["Phase", (session) => session.phase, "optional"],
        ["Turns", (session) => whole(session.turns.totalCount), "number"],
        ["Errors", (session) => count(session.errors, "bad"), "number"],
        ["Warnings", (session) => count(session.warnings, "warn"), "number optional"],
        ["Context", (session) => session.contextTokens && compact(session.contextTokens), "number optional"],
        ["Last active", (session) => time(session.lastActiveAt), "number"],
      ]),
      pager("sessions", sessions, visit.params, "session")),
  ];
}

function title(session) {
  const { id, client, parent } = session;
  const notes = [nameOf(session) !== id && id, client, parent && `started by ${nameOf(parent)}`];
  return [sessionLink(session), h("p.quiet.small", notes.filter(Boolean).join(" · "))];
}

function working({ items, omitted, failedSources }, visit) {
  if (!items.length && !failedSources.length) return null;
  const { allItems } = visit.kept;
  const toggle = () => {
    visit.kept.allItems = !allItems;
    visit.draw();
  };
  return section("Working set",
    failedSources.map(({ source, reason }) => h("p.notice.warn", `The source ${source} could not be read: ${reason}`)),
    h("ul.card.rows", (allItems ? items : items.slice(0, MOST_ITEMS)).map(workingItem)),
    items.length > MOST_ITEMS && h("p.pager",
      h("button.link", { onclick: toggle }, allItems ? "Show fewer" : `Show ${items.length - MOST_ITEMS} more`),
      allItems && omitted > 0 && h("span.quiet", `${whole(omitted)} more rank lower.`)));
}

function workingItem(item) {
  const [label, tone, view] = SOURCES[item.source] ?? [item.source];
  return h("li.lead", { key: `${item.source} ${item.id}` },
    h("span", badge(label, tone)),
    h("a.plain", { href: view && item.sessionId ? view(item) : graphiqlHref(item) }, item.summary),
    time(item.at));
}
