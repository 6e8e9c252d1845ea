// The batch: an item for each photo, in the order in which they were added.
//
//   id        the same for the same file, whenever it is added
//   name      unlike any other in the batch; `isRenamed` if that is not the file's own
//   model     which captioned it, or is to
//   result    the server's candidates, keywords, summary and thumbnail; or else `error`; with neither, it waits
//   text      what a person wrote, picked or accepted

import * as storage from "./storage.js";

export const items = new Map();
const listeners = [];
// Other tabs of this page show the same batch. One that missed a change would write over it.
const tabs = new BroadcastChannel(storage.NAME);
// A photo is captioned by the tab that added it, which may be the only one that has its file.
const elsewhere = new Set();

export const isWaiting = (item) => !item.result && !item.error;
export const isOurs = (item) => isWaiting(item) && !elsewhere.has(item.id);
export const isChecked = (item) => item.text !== undefined;
export const isUnsure = (item) => Boolean(item.result?.candidates[0].unsure) && !isChecked(item);
export const textOf = (item) => item.text ?? item.result?.candidates[0].text ?? "";
// Null for a person's own words.
export const confidenceOf = (item) => item.result?.candidates.find(({ text }) => text === textOf(item))?.confidence ?? null;

export const onChange = (listener) => listeners.push(listener);

function apply({ changed = [], removed = [] }) {
  for (const item of changed) items.set(item.id, item);
  for (const id of removed) items.delete(id);
  for (const listener of listeners) listener();
}

tabs.onmessage = ({ data: { changed = [], removed, isLeaving } }) => {
  // A tab that was opened later tries our photos too, and fails where it lacks the file.
  const news = changed.filter(({ id, error }) => !(error && items.has(id) && (items.get(id).result || isOurs(items.get(id)))));
  for (const { id } of news) elsewhere.add(id);
  if (isLeaving) elsewhere.clear();
  apply({ changed: news, removed });
};
onpagehide = () => tabs.postMessage({ isLeaving: true });

// An item is replaced, never altered, so a card can tell whether it is up to date.
export function put(changed) {
  if (!changed.length) return;
  for (const { id } of changed) elsewhere.delete(id);
  storage.storeItems(changed);
  tabs.postMessage({ changed });
  apply({ changed });
}

export function remove(removed) {
  storage.forget(removed, removed.length === items.size);
  tabs.postMessage({ removed });
  apply({ removed });
}

export const restored = storage.storedItems().then((stored) => apply({ changed: stored.sort((one, other) => one.place - other.place) }));
