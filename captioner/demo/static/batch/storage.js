// What the browser keeps: the items, the originals that are still needed, and a copy of the page.

import { warn } from "../messages.js";
import { settings } from "../settings.js";

export const NAME = `captioner ${new URL(".", document.baseURI).pathname}`;

const finished = (request) => new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));

const database = (async () => {
  const request = indexedDB.open(NAME, 1);
  request.onupgradeneeded = () => ["items", "files"].forEach((store) => request.result.createObjectStore(store));
  return finished(request);
})();

const read = (store, work) => database.then((opened) => finished(work(opened.transaction(store).objectStore(store)))).catch(() => undefined);

async function write(store, work) {
  const transaction = (await database).transaction(store, "readwrite");
  work(transaction.objectStore(store));
  transaction.commit(); // without waiting for the page, which may be about to close
  await new Promise((resolve, reject) => Object.assign(transaction, { oncomplete: resolve, onabort: () => reject(transaction.error) }));
}

export async function storedItems() {
  const stored = (await read("items", (store) => store.getAll())) ?? [];
  if (stored.length) storePage();
  return stored;
}

export function storeItems(items) {
  storePage();
  write("items", (store) => items.forEach((item) => store.put(item, item.id))).catch(() =>
    warn("storage", "This browser cannot keep the batch: it may be out of space. Download the captions before you close the page."),
  );
}

// Files that were added since the page was loaded. These are handles, and cost nothing to hold.
export const filesAtHand = new Map();

export const fileOf = async (id) => filesAtHand.get(id) ?? (await read("files", (store) => store.get(id)));

// A few at a time, since each is copied. One that does not fit is asked for again after a reload.
export async function storeFiles(ids, isNeeded) {
  for (let start = 0; start < ids.length; start += settings.group) {
    const some = ids.slice(start, start + settings.group).filter((id) => filesAtHand.has(id) && isNeeded(id));
    await write("files", (store) => some.forEach((id) => store.put(filesAtHand.get(id), id))).catch(() => {});
  }
}

const erase = (store, ids) => write(store, (opened) => ids.forEach((id) => opened.delete(id))).catch(() => {});

export const dropFiles = (ids) => erase("files", ids);

export function forget(ids, isAll) {
  for (const id of ids) filesAtHand.delete(id);
  erase("items", ids);
  dropFiles(ids);
  if (isAll) forgetPage();
}

// With the copy, a reload works while the server is down. Browsers allow it on localhost and over HTTPS.
let storingPage;

function storePage() {
  storingPage ??= (async () => {
    await (await caches.open(NAME)).addAll([".", ...settings.files]);
    await navigator.serviceWorker.register("offline.js");
  })().catch(() => {});
}

async function forgetPage() {
  await storingPage;
  storingPage = undefined;
  await globalThis.caches?.delete(NAME);
  await (await navigator.serviceWorker?.getRegistration("."))?.unregister();
}
