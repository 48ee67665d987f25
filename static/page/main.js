/** The benchmark page: starts, stops and resumes runs, and keeps `body[data-state]`. */
/** @import { Journal } from "../engine/journal.js" */
/** @import { Run } from "../engine/types.js" */
import { messageOf } from "../engine/failure.js";
import { TabJournal } from "../engine/journal.js";
import { detectEnvironment, runPlan } from "../engine/runner.js";
import { plainly } from "./api.js";
import { showDevice } from "./device.js";
import { announce, byId, control, el, fill, notice } from "./dom.js";
import { fillForm, form, readFields } from "./form.js";
import { sentence } from "./format.js";
import { LiveView } from "./live.js";
import { clearOutcome, showOutcome } from "./outcome.js";
import { clearSharing, flush, offerSharing } from "./sharing.js";
import { Shelf } from "./storage.js";
import { connectWorkbench } from "./workbench.js";

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
/** How long a finished run waits for its shader and its link before it is called done. */
const LOOSE_ENDS_MS = 5000;

/** A sweep sets `webgemmHost` before the page loads: the settings to run, and a journal that it keeps. */
const page = /** @type {Window & Record<string, any>} */ (/** @type {unknown} */ (window));
/** Missing where the server has no database. */
const consent = /** @type {HTMLInputElement | null} */ (document.getElementById("share"));
const options = /** @type {HTMLDetailsElement} */ (byId("options"));
/** Besides the journal: the `query` of a run under way, its `share` tick, and the last `finished` run. */
const tab = new Shelf("sessionStorage", "webgemm.tab.");

let stopper = new AbortController();
/** Settles when the GPU has been named, which must not overlap a measurement. */
let detection = Promise.resolve();

/** @param {"idle" | "running" | "done" | "failed"} state */
function setState(state) {
  const running = state === "running";
  document.body.dataset.state = state;
  for (const id of ["start", "options", "workbench"]) byId(id).hidden = running;
  for (const id of ["stop", "progress"]) byId(id).hidden = !running;
}

/** @param {unknown} thrown */
function fail(thrown) {
  page.webgemmError = messageOf(thrown);
  fill(byId("failure"), el("strong", {}, "The run failed. "), sentence(plainly(page.webgemmError)));
  byId("failure").hidden = false;
  setState("failed");
}

/**
 * Puts the page in its finished state. A fault in drawing must not cost the run.
 * @param {Run} run
 * @param {boolean} [agreed] whether to share it
 */
export async function finish(run, agreed = false) {
  const worthSharing = consent && run.results.length + run.probes.length > 0;
  const looseEnds = [worthSharing && offerSharing(run, agreed), showOutcome(run, "finished")];
  byId("stop").hidden = true;
  options.open = false;
  await Promise.race([
    Promise.all(looseEnds).catch(reportError),
    new Promise((resolve) => setTimeout(resolve, LOOSE_ENDS_MS)),
  ]);
  page.webgemmRun = run;
  setState("done");
}

const rememberConsent = () => tab.set("share", String(consent?.checked));

/** @param {Record<string, any>} settings @param {Journal} journal @param {LiveView} live @param {AbortSignal} signal */
async function measure(settings, journal, live, signal) {
  await Promise.race([detection, new Promise((resolve) => signal.addEventListener("abort", resolve))]);
  signal.throwIfAborted();
  // Work that was under way at Stop may still report.
  return runPlan(settings, {
    signal,
    journal: {
      entries: journal.entries,
      append: (entry) => (signal.aborted ? undefined : journal.append(entry)),
    },
    onRun: (run) => signal.aborted || live.update(run),
    onProgress: (label, share) => signal.aborted || live.progress(label, share),
    onPause: (paused) => signal.aborted || live.pause(paused),
  });
}

/** Runs a plan, or the rest of the one in the journal. @param {Record<string, any>} settings @param {TabJournal} journal */
async function run(settings, journal) {
  stopper = new AbortController();
  const { signal } = stopper;
  const live = new LiveView();
  page.webgemmRun = page.webgemmError = undefined;
  byId("failure").hidden = true;
  clearOutcome();
  clearSharing();
  tab.set("query", location.search);
  tab.remove("finished");
  rememberConsent();
  setState("running");
  scrollTo(0, 0);
  byId("stop").focus();
  announce("Measuring. Keep this tab in view.");
  try {
    const finished = await measure(settings, journal, live, signal);
    journal.clear();
    tab.set("finished", JSON.stringify(finished));
    await finish(finished, consent?.checked);
    document.getElementById("verdict")?.focus({ preventScroll: true });
    byId("headline").scrollIntoView({ block: "nearest" });
    announce("Finished.");
  } catch (thrown) {
    options.open &&= !live.run;
    if (signal.aborted) setState("idle");
    else fail(thrown);
    announce(signal.aborted ? "Stopped. Nothing was shared." : "");
    if (live.run) showOutcome(structuredClone(live.run), "stopped");
    byId("start").focus();
  } finally {
    tab.remove("query");
    live.close();
  }
}

/** @param {Record<string, any>} settings */
function start(settings) {
  if (document.body.dataset.state === "running") return;
  const journal = new TabJournal();
  journal.clear();
  fill(byId("run-notes"));
  run(settings, journal);
}

/** Takes up a run that was stopped or lost its server. The trial that was cut short is not to blame. */
function carryOn() {
  const journal = new TabJournal();
  while (journal.entries.at(-1)?.type === "begin") journal.entries.pop();
  if (journal.entries.length) run({}, journal);
  else fail("This browser did not save the run, so it can only be started again.");
}

async function detect() {
  const environment = await detectEnvironment();
  showDevice(environment);
  if (environment.webgpu || environment.webgl) return;
  control("start").disabled = true;
  throw new Error("This browser offers neither WebGPU nor WebGL2.");
}

/** Nobody watches a sweep, so nothing is drawn until it ends. @param {Journal & { settings: any }} host */
async function serveHost(host) {
  document.body.dataset.state = "running";
  try {
    await finish(await runPlan(host.settings, { journal: host, signal: stopper.signal }));
  } catch (thrown) {
    fail(thrown);
  }
}

function connectControls() {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    start(readFields(form));
  });
  // Stop takes Start's place, so the second half of a double click would land on it.
  byId("stop").addEventListener("click", (event) => event.detail > 1 || stopper.abort());
  byId("carry-on").addEventListener("click", carryOn);
  consent?.addEventListener("change", rememberConsent);
  connectWorkbench(start);
  control("start").disabled = false;
}

/** As from the stored run's page, when the browser has not kept this one alive. */
function cameBack() {
  const [visit] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  return visit?.type === "back_forward";
}

function servePerson() {
  const query = new URLSearchParams(location.search);
  const autorun = query.get("autorun") === "1";
  options.open = fillForm(query);
  connectControls();
  detection = detect();
  detection.catch(() => {}); // The notes say why, and a run that waits on it fails.

  const journal = new TabJournal();
  const begunUnder = tab.get("query");
  const finished = tab.get("finished");
  if (journal.entries.length && begunUnder !== null && [begunUnder, ""].includes(location.search)) {
    if (consent) consent.checked = tab.get("share") === "true";
    const note = "Carrying on with the run that this tab had begun, past any trial that was cut short.";
    fill(byId("run-notes"), notice("", note));
    run({}, journal);
  } else if (finished && cameBack()) {
    finish(JSON.parse(finished));
  } else if (autorun && LOOPBACK.test(location.hostname)) {
    if (consent) consent.checked = false;
    start(readFields(form));
  } else if (autorun) {
    fill(
      byId("run-notes"),
      notice("", "A link can begin a run only on the server’s own machine. Press Start."),
    );
  }
  if (consent && !autorun) {
    flush();
    addEventListener("online", flush);
  }
}

if (page.webgemmHost) serveHost(page.webgemmHost);
else servePerson();
