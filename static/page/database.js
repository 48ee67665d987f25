/** The browser's IndexedDB, which has room for runs that web storage has not. */

/** Some browsers neither open a database nor refuse to. */
const PATIENCE_MS = 10_000;
const STORES = ["runs", "entries"];

/** @type {Promise<IDBDatabase> | undefined} */
let opening;

/** @returns {Promise<IDBDatabase>} */
function open() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open("webgemm");
    request.onupgradeneeded = () => {
      for (const name of STORES) request.result.createObjectStore(name);
    };
    request.onsuccess = () => {
      request.result.onclose = () => {
        opening = undefined;
      };
      resolve(request.result);
    };
    request.onerror = () => reject(request.error);
  });
}

/**
 * Does `work` as one transaction, and resolves to its requests' results once they are committed.
 * @param {IDBTransactionMode} mode
 * @param {(runs: IDBObjectStore, entries: IDBObjectStore) => IDBRequest[]} work
 * @returns {Promise<any[]>}
 */
export function transact(mode, work) {
  opening ??= open();
  const database = opening;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(reject, PATIENCE_MS, new Error("this browser’s storage does not answer"));
    database
      .then((opened) => {
        const transaction = opened.transaction(STORES, mode, { durability: "relaxed" });
        const requests = work(transaction.objectStore("runs"), transaction.objectStore("entries"));
        transaction.onabort = () => reject(transaction.error);
        transaction.oncomplete = () => {
          clearTimeout(timer);
          resolve(requests.map((request) => request.result));
        };
      })
      .catch(reject);
  });
}
