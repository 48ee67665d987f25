// Deletes a run from its page, with the token that this browser kept or with a pasted one.
import { messageOf } from "../engine/failure.js";
import { deleteRun, tokens } from "../page/outbox.js";

const form = /** @type {HTMLFormElement} */ (document.getElementById("delete-run"));
const field = /** @type {HTMLInputElement} */ (form.elements.namedItem("token"));
const outcome = /** @type {HTMLElement} */ (form.querySelector("[role=status]"));
const id = form.dataset.run ?? "";

function showDeleted() {
  const notice = /** @type {HTMLTemplateElement} */ (document.getElementById("deleted"));
  form.closest(".crowd")?.replaceWith(notice.content.cloneNode(true));
  const heading = /** @type {HTMLElement} */ (document.querySelector(".empty h2"));
  heading.tabIndex = -1;
  heading.focus();
}

field.value = tokens.get(id) ?? "";
if (field.value) outcome.textContent = "You shared this run from this browser, so its token is filled in.";

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const token = field.value.trim();
  try {
    if (!/^[!-~]+$/.test(token)) throw new Error("that is not a delete token");
    await deleteRun(id, token);
    showDeleted();
  } catch (thrown) {
    outcome.textContent = `Not deleted: ${messageOf(thrown)}.`;
  }
});
