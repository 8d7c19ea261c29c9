// The server's token, asked for when it is needed and kept for this browser tab alone.

const KEY = "turngraph.token";
let asking = null;

/** The token, or null on a server that needs none. */
export async function token() {
  if (document.body.dataset.needsToken !== "true") return null;
  return sessionStorage.getItem(KEY) ?? ask("This server needs its token.");
}

/** `fetch`, with the token. It asks again for as long as the server refuses it. */
export async function authorisedFetch(url, options = {}) {
  for (;;) {
    const given = await token();
    const headers = new Headers(options.headers);
    if (given) headers.set("authorization", `Bearer ${given}`);
    const response = await fetch(url, { ...options, headers });
    if (response.status !== 401) return response;
    document.body.dataset.needsToken = "true";
    if (sessionStorage.getItem(KEY) === given) await ask("That token was refused. Try again.");
  }
}

function ask(reason) {
  sessionStorage.removeItem(KEY);
  asking ??= new Promise((resolve) => {
    const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
    const input = make("input", { type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });
    const label = make("label", { textContent: "Token" });
    const form = make("form");
    const dialog = make("dialog", { className: "token", ariaLabel: "Token needed" });
    label.append(input);
    form.append(make("p", { textContent: reason }), label, make("button", { textContent: "Continue" }));
    dialog.append(form);
    // There is nothing to show without it.
    dialog.addEventListener("close", () => dialog.isConnected && dialog.showModal());
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      sessionStorage.setItem(KEY, input.value.trim());
      dialog.remove();
      asking = null;
      resolve(input.value.trim());
    });
    document.body.append(dialog);
    dialog.showModal();
  });
  return asking;
}
