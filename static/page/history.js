/** Lists the runs that this device keeps. */
/** @import { Listing } from "./kept.js" */
import { messageOf } from "../engine/failure.js";
import { announce, button, byId, el, fill } from "./dom.js";
import { sentence } from "./format.js";
import { KeptRun } from "./kept.js";
import { waiting, wasShared } from "./outbox.js";
import { clearOutcome, offerDownload, shownRun } from "./outcome.js";

/** @typedef {{ show: (id: string) => void, carryOn: (id: string) => void }} Actions */

const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {string} id */
async function download(id) {
  const kept = await KeptRun.find(id);
  if (kept) offerDownload(el("a"), kept.run).click();
}

/** The row stays, so that the next one's button does not slide under the pointer. @param {string} id @param {HTMLElement} row */
async function remove(id, row) {
  try {
    await KeptRun.delete(id);
  } catch (thrown) {
    row.querySelector("small")?.replaceChildren(announce(sentence(`Not deleted: ${messageOf(thrown)}`)));
    return;
  }
  const stored = wasShared(id) && !waiting.get(id);
  waiting.remove(id);
  if (shownRun()?.id === id) clearOutcome();
  const copy = stored && el("a", { href: `/runs/${id}` }, "The public copy is deleted on its own page.");
  fill(row, el("p", {}, "Deleted from this device. ", copy));
  row.focus();
}

/** @param {Listing & { lasts: boolean }} listing @param {Actions} actions */
function rowOf({ id, created, plan, finished, summary, lasts }, { show, carryOn }) {
  const onShow = shownRun()?.id === id;
  const remarks = [
    plan,
    WHEN.format(new Date(created)),
    !finished && "unfinished",
    onShow && "shown above",
    !lasts && "this browser will not keep it, so download it before you leave",
  ];
  const title = el("strong", {}, summary ?? (finished ? "Finished" : "Stopped early"));
  const about = el("p", { id: `kept-${id}` }, title, el("small", {}, remarks.filter(Boolean).join(" · ")));
  const row = el("li", { tabIndex: -1 }, about);
  const buttons = [
    !onShow && !finished && button("Carry on", () => carryOn(id)),
    !onShow && button("Show", () => show(id)),
    !onShow && button("Download", () => download(id)),
    button("Delete from this device", () => remove(id, row), "danger"),
  ].filter((each) => each !== false);
  for (const each of buttons) each.setAttribute("aria-describedby", about.id);
  row.append(el("div", { className: "row" }, ...buttons));
  return row;
}

/** @param {Actions} actions */
export async function listRuns(actions) {
  const listings = await KeptRun.list();
  fill(byId("kept-runs"), ...listings.map((listing) => rowOf(listing, actions)));
}
