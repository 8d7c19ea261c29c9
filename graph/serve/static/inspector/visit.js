// One stay at one URL: loads the view's data, and loads it again whenever the store changes.

import { ask, follow } from "./api.js";

const LEAST_PAUSE_MS = 700;
const RETRY_MS = 2000;
// A call that streams or stalls commits nothing, and nor does a reload, so they are looked for unprompted.
const POLL_MS = 3000;

export class Visit {
  data = null;
  problems = [];
  isLoading = true;
  connection = "Connecting";
  #leaving = new AbortController();
  #failedFields = [];

  /** `kept` is the view's own memory, such as what is unfolded. `draw` is called whenever there is more to show. */
  constructor(view, params, kept, draw) {
    Object.assign(this, { view, params, kept, question: view.question(params) });
    this.draw = () => this.#leaving.signal.aborted || draw();
  }

  /** `loaded` is called once, when the view is whole or has failed. */
  async stay(loaded) {
    const settle = () => {
      const isFirst = this.isLoading;
      this.isLoading = false;
      this.draw();
      if (isFirst && !this.#leaving.signal.aborted) loaded();
    };
    while (!this.#leaving.signal.aborted) {
      try {
        await this.#load(null);
        settle();
        await this.#keepUp();
      } catch (error) {
        this.problems = [error.message];
      }
      this.connection = document.hidden ? "Paused" : "Reconnecting";
      settle();
      await (document.hidden ? once(document, "visibilitychange") : pause(RETRY_MS));
    }
  }

  leave() {
    this.#leaving.abort();
  }

  /** For a view's further questions. A field that failed is reported above the view, which shows the rest. */
  async ask(query, variables) {
    const { data, errors } = await ask(query, variables, this.#leaving.signal);
    this.#failedFields.push(...errors.map((error) => error.message));
    return data;
  }

  /** Show the start of a long answer, if nothing is shown yet. */
  preview(data) {
    if (this.data) return;
    this.data = data;
    this.draw();
  }

  report(error) {
    this.problems = [error.message];
    this.draw();
  }

  /** `changedTurns` is null when anything may have changed. */
  async #load(changedTurns) {
    this.#failedFields = [];
    const data = await this.ask(this.question.query, this.question.variables);
    this.data = (await this.view.complete?.(data, this, changedTurns)) ?? data;
    this.problems = [...new Set(this.#failedFields)];
  }

  /** Until the stream ends or the tab is hidden: a browser has only six connections to a server for all its tabs. */
  async #keepUp() {
    if (document.hidden) return;
    const ending = new AbortController();
    const signal = AbortSignal.any([ending.signal, this.#leaving.signal]);
    const changes = new Set();
    let wake = () => {};
    signal.addEventListener("abort", () => wake());
    document.addEventListener("visibilitychange", () => ending.abort(), { signal });
    const begun = () => {
      this.connection = "Live";
      this.draw();
    };
    const changed = (turnId) => {
      changes.add(turnId);
      wake();
    };
    const end = () => ending.abort();
    const sessionId = this.view.sessionId?.(this.data, this.params);
    follow({ sessionId, after: this.data.activityCursor, signal, begun, changed }).then(end, end);
    try {
      while (!signal.aborted) {
        if (!changes.size) {
          await new Promise((resolve) => {
            wake = resolve;
            if (this.view.needsPolling?.(this.data)) setTimeout(resolve, POLL_MS);
          });
        }
        if (signal.aborted) return;
        const [turns, began] = [new Set(changes), performance.now()];
        changes.clear();
        await this.#load(turns);
        this.draw();
        // However busy the agent, the page keeps the server at work for at most half of the time.
        await pause(Math.max(LEAST_PAUSE_MS, performance.now() - began));
      }
    } finally {
      end();
    }
  }
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const once = (target, type) => new Promise((resolve) => target.addEventListener(type, resolve, { once: true }));
