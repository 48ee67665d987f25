/** Fills and reads forms by their controls' names, so that a new field needs no code. The server judges them. */
import { byId } from "./dom.js";

export const form = /** @type {HTMLFormElement} */ (byId("launch"));

/** @param {HTMLElement} container */
const fieldsOf = (container) =>
  /** @type {(HTMLInputElement | HTMLSelectElement)[]} */ ([...container.querySelectorAll("[name]")]);

function describePlan() {
  const [plan] = /** @type {HTMLSelectElement} */ (form.elements.namedItem("plan")).selectedOptions;
  byId("plan-summary").textContent = plan.dataset.summary ?? "";
}

/** A field that `query` lacks stays as it is. @param {HTMLElement} container @param {URLSearchParams} query */
export function fillFields(container, query) {
  for (const field of fieldsOf(container)) {
    const values = query.getAll(field.name).map((value) => value.trim());
    const text = values.filter(Boolean).join(`${field.dataset.list ?? ","} `);
    if (!text) continue;
    if (field instanceof HTMLSelectElement) {
      // A value that a menu lacks is added to it, so that it runs or is refused by name, and is never ignored.
      const known = [...field.options].find((option) => option.value.toLowerCase() === text.toLowerCase());
      (known ?? field.appendChild(new Option(text))).selected = true;
    } else if (field.type === "checkbox") {
      field.checked = !field.disabled && /^(1|true|yes|on)$/i.test(values[0]);
    } else {
      field.value = text;
    }
  }
}

/** The fields that are set. One with `data-list` gives a list, under its name's plural. */
export function readFields(/** @type {HTMLElement} */ container) {
  /** @type {Record<string, any>} */
  const values = {};
  for (const field of fieldsOf(container)) {
    const { list, type } = field.dataset;
    const text = field.value.trim();
    if (list) {
      values[`${field.name}s`] = text.split(list).flatMap((item) => item.trim() || []);
    } else if (field instanceof HTMLSelectElement) {
      if (field.selectedOptions[0].defaultSelected) continue;
      values[field.name] = type === "integer" && /^\d+$/.test(text) ? Number(text) : text;
    } else if (field.type === "checkbox") {
      if (field.checked) values[field.name] = true;
    } else if (text) {
      // Phones in much of the world offer only a decimal comma. "1,000" is left for the server to refuse.
      values[field.name] = text.replace(/,(?=\d{1,2}$)/, ".");
    }
  }
  return values;
}

/** On a study's page, its settings and the labels of its runs. @type {{ settings: Record<string, any>, labels: Record<string, string> } | null} */
export const study = JSON.parse(document.getElementById("study")?.dataset.orders ?? "null");

/** What Start would run. */
export const chosenSettings = () => study?.settings ?? readFields(form);

/** @param {URLSearchParams} query @returns {boolean} whether it had anything for the form */
export function fillForm(query) {
  fillFields(form, query);
  describePlan();
  return fieldsOf(form).some(({ name }) => query.has(name));
}

form.addEventListener("change", describePlan);
