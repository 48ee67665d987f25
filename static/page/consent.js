/** The "Share this run" tick. A visitor's no is remembered. */
import { Shelf } from "./storage.js";

/** Missing where the server has no database. */
export const consent = /** @type {HTMLInputElement | null} */ (document.getElementById("share"));

const choices = new Shelf("localStorage", "webgemm.choice.");

/** For this visit only. Nothing but the visitor ever ticks it. */
export function untick() {
  if (consent) consent.checked = false;
}

function heedChoice() {
  if (choices.get("share") === "no") untick();
}

export function rememberChoice() {
  heedChoice();
  // It may be changed in another tab, or while this page waits behind the Back button.
  addEventListener("storage", heedChoice);
  addEventListener("pageshow", heedChoice);
  consent?.addEventListener("change", () =>
    consent.checked ? choices.remove("share") : choices.set("share", "no"),
  );
}
