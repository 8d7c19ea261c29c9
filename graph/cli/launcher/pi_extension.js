// Sends pi's model calls through turngraph's proxy. `turngraph run` loads it with `pi -e`.
//
// It rewrites each request's URL and leaves the model catalogue alone: pi shapes a request by the
// provider's base URL, and a call to any URL that is not listed must go where it was going.
const routes = Object.entries(JSON.parse(process.env.TURNGRAPH_PI_ROUTES ?? "{}")).sort(
  ([one], [other]) => other.length - one.length,
);

export default function (pi) {
  let session;
  let ours;

  function intercept(_event, context) {
    session = context.sessionManager.getSessionId();
    if (globalThis.fetch === ours) return;
    const direct = globalThis.fetch;
    ours = globalThis.fetch = (input, options) => {
      const url = input instanceof Request ? input.url : String(input);
      const [base, proxy] = routes.find(([base]) => url.startsWith(`${base}/`)) ?? [];
      if (!base) return direct(input, options);
      const target = proxy + url.slice(base.length);
      const headers = new Headers(options?.headers ?? input.headers);
      if (!headers.has("x-turngraph-session")) headers.set("x-turngraph-session", session);
      return direct(input instanceof Request ? new Request(target, input) : target, { ...options, headers });
    };
  }

  pi.on("session_start", intercept);
  pi.on("agent_start", intercept);
}
