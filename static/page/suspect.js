/**
 * Tells a crash from a reload. The trial under way is noted in local storage, and the note is taken down whenever
 * the page is left or hidden. Only a page that died in view leaves one behind.
 */
/** @import { Entry } from "../engine/journal.js" */
import { Shelf } from "./storage.js";

const notes = new Shelf("localStorage", "webgemm.trial.");

/** @param {string} id the run's @param {() => number} position how many entries its journal has */
export function watchTrials(id, position) {
  const closed = new AbortController();
  /** @type {Entry | undefined} */
  let begun;
  let left = false;

  /** @param {Entry | undefined} entry */
  function note(entry) {
    begun = entry;
    if (entry && !left && !document.hidden) notes.set(id, JSON.stringify({ entry, at: position() }));
    else notes.remove(id);
  }

  for (const type of ["pagehide", "pageshow", "visibilitychange"]) {
    const follow = () => {
      if (type !== "visibilitychange") left = type === "pagehide";
      if (begun) note(begun);
    };
    addEventListener(type, follow, { signal: closed.signal });
  }

  return {
    note,
    /** The `begin` of the trial that an earlier page died in, if it did. @returns {Entry[]} */
    crashedIn() {
      const { entry, at } = JSON.parse(notes.get(id) ?? "{}");
      return at === position() ? [entry] : [];
    },
    /** A page that is being torn down loses its GPU, which is no trial's fault: its run waits here. */
    async present() {
      if (left) await new Promise((resolve) => addEventListener("pageshow", resolve, { once: true }));
    },
    close() {
      closed.abort();
      note(undefined);
    },
  };
}
