// The line above a request or a response: its size, and the way to all of it.

import { download } from "../api.js";
import { h } from "../dom.js";
import { counted } from "../format.js";

// What a text field gives when no limit is named.
const SLICE = 2000;

/** `text` is the slice that is shown, or null if the whole is. */
export function bodyCaption({ size, downloadPath }, text, visit) {
  const name = `${downloadPath.split("/").slice(-2).join("-")}.txt`;
  const save = () => download(downloadPath, name).catch((error) => visit.report(error));
  const isCut = text !== null && [...text].length >= SLICE;
  return h("p.caption",
    h("span", counted(size, "byte"), isCut && ", of which this is the start"),
    h("button.link", { onclick: save }, "Download"));
}
