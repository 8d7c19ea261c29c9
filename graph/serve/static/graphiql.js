// GraphiQL for this server. React, GraphiQL, its explorer and graphql-ws come as globals.

import { authorisedFetch, token } from "./token.js";

const RELOAD_POLL_MS = 1500;
const notice = document.getElementById("notice");
const endpoint = new URL("graphql", location.href);

function makeFetcher() {
  const wsClient = graphqlWs.createClient({
    url: endpoint.href.replace(/^http/, "ws"),
    connectionParams: async () => ({ token: await token() }),
  });
  return GraphiQL.createFetcher({ url: endpoint.href, fetch: authorisedFetch, wsClient, enableIncrementalDelivery: false });
}

async function defaultTabs() {
  const text = await (await fetch("static/tabs.graphql")).text();
  return text.split(/\n\n(?=#)/).map((query) => ({ query: `${query.trim()}\n` }));
}

async function servedFingerprint() {
  try {
    return (await (await fetch("healthz")).json()).fingerprint;
  } catch {
    return null;
  }
}

async function onReload(changed) {
  let known = await servedFingerprint();
  setInterval(async () => {
    const served = document.hidden ? null : await servedFingerprint();
    if (served && served !== known) {
      known = served;
      changed();
    }
  }, RELOAD_POLL_MS);
}

async function start() {
  if (document.body.dataset.fromCdn === "true") {
    notice.textContent = "This copy of turngraph was built without Node, so GraphiQL loads from a CDN.";
    if (!window.GraphiQL) {
      notice.textContent += " It could not be reached: install turngraph again where npm is present.";
      return;
    }
  }
  await token();
  // A query from the URL is only shown: a link must not be able to run a mutation.
  const given = new URLSearchParams(location.search);
  // Without variables of its own, it would get those that were last typed.
  const linked = given.has("query") ? [{ query: given.get("query"), variables: given.get("variables") ?? "" }] : [];
  const properties = {
    // On a first visit, GraphiQL writes the query over the first tab.
    defaultTabs: [...linked, ...(await defaultTabs())],
    ...linked[0],
    defaultEditorToolsVisibility: given.has("variables"),
    plugins: [GraphiQLPluginExplorer.explorerPlugin({ showAttribution: false })],
    isHeadersEditorEnabled: false,
  };
  const root = ReactDOM.createRoot(document.getElementById("graphiql"));
  const logo = React.createElement(GraphiQL.Logo, null, React.createElement("a", { href: "." }, "turngraph"));
  // A new fetcher makes GraphiQL read the schema again.
  const render = () => root.render(React.createElement(GraphiQL, { ...properties, fetcher: makeFetcher() }, logo));
  await onReload(() => {
    render();
    notice.textContent = `The graph was reloaded at ${new Date().toLocaleTimeString()}; its schema is refreshed.`;
  });
  render();
}

await start();
