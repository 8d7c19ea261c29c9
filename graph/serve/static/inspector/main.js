// The inspector's frame, and the way from a URL to a view.
//
// A view is a module with `question(params)`, the query that it shows; `render(data, visit)`; and `SECTION`, its place
// in the navigation. It may have `complete`, which asks for more; `sessionId`, to follow only that session; and
// `needsPolling`, true while what it shows may change without a commit.

import { h, patch } from "./dom.js";
import { currentRoute, graphiqlHref, href } from "./routes.js";
import * as error from "./views/error.js";
import * as errors from "./views/errors.js";
import * as graph from "./views/graph.js";
import * as session from "./views/session.js";
import * as sessions from "./views/sessions.js";
import * as state from "./views/state.js";
import * as turn from "./views/turn.js";
import { Visit } from "./visit.js";

const VIEWS = new Map(Object.entries({ sessions, session, turn, state, errors, error, graph }));
const SECTIONS = { sessions: "Sessions", errors: "Errors", graph: "Graph" };

function header({ view, question, connection }) {
  const link = ([name, label]) => h("a", { href: href(name), "aria-current": name === view.SECTION && "page" }, label);
  return h("header.top",
    h("a.brand", { href: href("sessions") }, h("img", { src: "static/icon.svg", alt: "" }), "turngraph"),
    h("nav", { "aria-label": "Sections" }, Object.entries(SECTIONS).map(link)),
    h("span.connection", { role: "status", class: connection === "Live" && "live" }, connection),
    h("a", { href: graphiqlHref(question) }, "Open in GraphiQL"));
}

function content(visit) {
  const { data } = visit;
  return [
    visit.problems.map((message) => h("p.notice.bad", { role: "alert" }, message)),
    data ? visit.view.render(data, visit) : !visit.problems.length && h("p.quiet", "Loading…"),
  ];
}

function start(root) {
  let visit, place;

  function navigate() {
    const { name, params } = currentRoute();
    const view = VIEWS.get(name) ?? sessions;
    // Within one place, such as the entries of one log, what is shown stays until the next is loaded.
    const arrived = JSON.stringify([name, params.id, params.after]);
    const moved = arrived !== place;
    const before = visit;
    before?.leave();
    visit = new Visit(view, params, moved ? {} : before.kept, draw);
    if (before) Object.assign(visit, { connection: before.connection, data: moved ? null : before.data });
    place = arrived;
    draw();
    if (moved && before) root.querySelector("main").focus({ preventScroll: true });
    visit.stay(() => moved && reveal());
  }

  function draw() {
    const main = h("main", { key: place, tabindex: -1, "aria-busy": String(visit.isLoading) }, content(visit));
    patch(root, [header(visit), main]);
    document.title = [root.querySelector("h1")?.textContent, "turngraph"].filter(Boolean).join(" · ");
  }

  function reveal() {
    const target = root.querySelector(".target");
    if (history.state) scrollTo(0, history.state.scrollY);
    else target?.scrollIntoView({ block: "center" });
    for (const pane of root.querySelectorAll(".scrolls, .choices")) {
      const mark = pane.querySelector("mark, [aria-current]");
      const isBelow = mark && mark.offsetTop + mark.offsetHeight > pane.clientHeight;
      if (isBelow) pane.scrollTop = mark.offsetTop - pane.clientHeight / 3;
    }
  }

  // The browser would restore the position before the view has its data.
  history.scrollRestoration = "manual";
  root.addEventListener("click", () => history.replaceState({ scrollY }, ""), { capture: true });
  addEventListener("hashchange", navigate);
  navigate();
}

start(document.getElementById("inspector"));
