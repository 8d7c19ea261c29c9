// The context's size at each turn of the conversation, and how much of it was read from the cache.

import { h } from "../dom.js";
import { compact, counted, whole } from "../format.js";
import { href } from "../routes.js";

const [TOP, HEIGHT, BELOW] = [18, 130, 32];
// A short session's bars keep a modest width.
const FEWEST_SLOTS = 12;
const MOST_LABELS = 8;

// A turn's own usage adds up its attempts, so a retry would look like a context of twice the size.
const usageOf = (turn) => turn.captures.findLast((capture) => capture.usage)?.usage ?? turn.usage;
const context = (turn) => Number(usageOf(turn)?.inputTokens ?? 0);
const cached = (turn) => Number(usageOf(turn)?.cacheReadTokens ?? 0);

/** `turns` are newest first. Null if none of them reported usage. */
export function plot(turns, compactions) {
  const shown = turns.filter((turn) => turn.purpose === "CONVERSATION").reverse();
  const largest = shown.reduce((most, turn) => Math.max(most, context(turn)), 0);
  if (!largest) return null;
  const ceiling = roundedUp(largest);
  const slots = Math.max(shown.length, FEWEST_SLOTS);
  const gap = slots > 120 ? 0 : 0.12;
  const across = (slot) => `${(100 * slot) / slots}%`;
  const bars = (size) => shown
    .map((turn, slot) => `M${slot + gap} 1v${-(size(turn) / ceiling).toFixed(4)}h${1 - 2 * gap}V1z`).join("");
  const afterCompaction = new Set(compactions.map((each) => each.turnAfter?.id));
  const labelEvery = roundedUp(Math.ceil(shown.length / MOST_LABELS));
  const base = TOP + HEIGHT;
  const label = `Context size over ${counted(shown.length, "turn")}, at most ${whole(largest)} tokens`;

  return h("figure.card.padded.plot",
    h("svg", { role: "img", "aria-label": label, width: "100%", height: base + BELOW },
      [0, 0.5, 1].map((share) => {
        const y = base - share * HEIGHT;
        const scale = h("text.scale", { x: -8, y: y + 4 }, compact(share * ceiling));
        return [h("line.rule", { x2: "100%", y1: y, y2: y }), scale];
      }),
      h("svg", { y: TOP, height: HEIGHT, viewBox: `0 0 ${slots} 1`, preserveAspectRatio: "none" },
        h("path.context", { d: bars(context) }),
        h("path.cached", { d: bars(cached) }),
        h("g", shown.map((turn, slot) => column(turn, slot)))),
      shown.map((turn, slot) => [
        afterCompaction.has(turn.id)
          && h("line.compaction", { x1: across(slot), x2: across(slot), y1: TOP - 6, y2: base }),
        turn.errors.length > 0 && h("circle.failure", { cx: across(slot + 0.5), cy: base + 8, r: 3 }),
        (slot + 1) % labelEvery === 0 && h("text", { x: across(slot + 0.5), y: base + 27 }, turn.number),
      ])),
    h("figcaption.line",
      h("span.legend.context", "Prompt tokens"), h("span.legend.cached", "Read from the cache"),
      h("span.legend.failure", "Failed attempt"), h("span.legend.compaction", "Compaction")));
}

/** For the pointer alone: the timeline has the same links and figures. */
function column(turn, slot) {
  const size = turn.usage
    ? `${whole(context(turn))} tokens, ${whole(cached(turn))} from the cache`
    : "no usage reported";
  return h("a", { key: turn.id, href: href("turn", { id: turn.id }), tabindex: -1 },
    h("rect.column", { x: slot, width: 1, height: 1 }, h("title", `Turn ${turn.number}: ${size}`)));
}

function roundedUp(number) {
  const unit = 10 ** Math.floor(Math.log10(number));
  return unit * [1, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= number);
}
