/**
 * Firefox looks for finished work only every 100 ms, and on each submit. Empty submits during a wait make it
 * look sooner. This module can go when Firefox reports completion as it happens. The busier wait of bundle/read.js
 * is not for timing: it takes a core, and so slows a software renderer by a fifth.
 */
import { submit } from "./commands.js";

const PROD_EVERY_MS = 1;
/** No browser that reports completion promptly takes this long over an empty round trip. */
const LATE_MS = 20;

/** It is a habit of the browser, so what one device shows holds for a peer's device too. */
let needsProdding = false;

/** @template T @param {GPUDevice} device @param {Promise<T>} work */
function prodding(device, work) {
  const timer = setInterval(() => device.queue.submit([]), PROD_EVERY_MS);
  return work.finally(() => clearInterval(timer));
}

/**
 * `work`, which waits for the device, noticed as soon as this browser allows.
 * @template T @param {GPUDevice} device @param {Promise<T>} work
 */
export const promptly = (device, work) => (needsProdding ? prodding(device, work) : work);

/** One with no work in it. @param {GPUDevice} device @param {typeof promptly} [wait] */
export async function roundTripMs(device, wait = promptly) {
  const start = performance.now();
  submit(device);
  await wait(device, device.queue.onSubmittedWorkDone());
  return performance.now() - start;
}

/** Finds out whether prodding helps. It is never used where completion is prompt anyway. @param {GPUDevice} device */
export async function learnToWait(device) {
  /** The shorter of two round trips, after one that ends at a poll. @param {typeof promptly} wait */
  const idleMs = async (wait) => {
    await roundTripMs(device, wait);
    return Math.min(await roundTripMs(device, wait), await roundTripMs(device, wait));
  };
  if (needsProdding) return true;
  const plainMs = await idleMs((_, done) => done);
  needsProdding = plainMs > LATE_MS && (await idleMs(prodding)) < plainMs / 2;
  return needsProdding;
}
