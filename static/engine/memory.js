/** A phone kills a tab at a few hundred MB, and says nothing first. */
const SMALL_DEVICE_BYTES = 192 * 2 ** 20;
const SMALL_DEVICE_GIB = 2;

/** What a run may allocate on this device, if that needs a limit. */
export function memoryBudget() {
  /** @type {Record<string, any>} */
  const { userAgent = "", userAgentData, maxTouchPoints, deviceMemory } = globalThis.navigator ?? {};
  // An iPad calls itself a Mac, and no Mac has a touch screen.
  const tablet = userAgent.includes("Macintosh") && maxTouchPoints > 1;
  const phone = userAgentData?.mobile || /Android|iPhone|iPad|Mobile/.test(userAgent);
  return phone || tablet || deviceMemory <= SMALL_DEVICE_GIB ? SMALL_DEVICE_BYTES : null;
}
