// Every failed call, newest first.

import { h } from "../dom.js";
import { code, errorBadge, heading, pager, sessionLink, table, time } from "../parts/basics.js";
import { href } from "../routes.js";

export const SECTION = "errors";

const QUERY = `query Errors($after: String) {
  errors(first: 50, after: $after) {
    totalCount
    pageInfo { hasNextPage endCursor }
    nodes { id at kind status message cause { code } session { id name } }
  }
  activityCursor
}`;

export const question = ({ after }) => ({ query: QUERY, variables: { after } });

export function render({ errors }, { params }) {
  if (!errors.totalCount) return [heading("Errors"), h("p.quiet", "No failed call is in the store.")];
  const message = (error) =>
    h("a.plain", { href: href("error", { id: error.id }) }, error.message.trim().slice(0, 240) || error.id);
  return [
    heading("Errors"),
    table(errors.nodes, [
      ["Kind", errorBadge],
      ["Message", message, "main"],
      ["Cause", (error) => code(error.cause?.code), "optional"],
      ["Session", (error) => sessionLink(error.session, error.id), "optional"],
      ["When", (error) => time(error.at), "number optional"],
    ]),
    pager("errors", errors, params, "error"),
  ];
}
