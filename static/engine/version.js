/**
 * The browser's full version, or undefined. Chromium's user agent has zeros for all but the first number, and
 * Safari's version would give away its operating system's.
 * @returns {Promise<string | undefined>}
 */
export async function browserVersion() {
  /** @type {Record<string, any>} */
  const { userAgent = "", userAgentData } = globalThis.navigator ?? {};
  const told = await userAgentData?.getHighEntropyValues(["fullVersionList"]).catch(() => null);
  /** @type {{ brand: string, version: string }[]} */
  const brands = told?.fullVersionList ?? [];
  const [edge, chromium] = ["Microsoft Edge", "Chromium"].map((name) => brands.find((b) => b.brand === name));
  return (edge ?? chromium)?.version ?? userAgent.match(/Firefox\/([\d.]+)/)?.[1];
}
