// Adding photos to the batch.

import { confirmed, counted, number } from "../elements.js";
import { warn, withdraw } from "../messages.js";
import { wantedModel } from "../models.js";
import { settings, splitSuffix } from "../settings.js";
import { isChecked, items, put, restored } from "./items.js";
import { filesAtHand, storeFiles } from "./storage.js";
import { crc32 } from "./zip.js";

const SAMPLE_BYTES = 4096;

// Names that a disk might take for one another.
export const folded = (name) => name.normalize().toLowerCase();

// Reading every file whole would take longer than captioning it.
async function identity({ name, file }) {
  const middle = Math.floor((file?.size ?? 0) / 2);
  const sample = await file?.slice(middle, middle + SAMPLE_BYTES).arrayBuffer().catch(() => undefined);
  return JSON.stringify([name, file?.size, file?.lastModified, crc32(new Uint8Array(sample))]);
}

// Not "a (2).jpg", which may be the name of another of the visitor's photos.
function distinctName(name, id) {
  const [stem, suffix] = splitSuffix(name);
  return `${stem} (${crc32(new TextEncoder().encode(id)).toString(16).padStart(8, "0")})${suffix}`;
}

export async function addPhotos(photos, others) {
  const refuse = () => warn("added", `Nothing was added: a batch holds up to ${number(settings.most)} photos. “captioner caption” has no limit.`);
  if (photos.length > settings.most) return refuse();
  if (photos.some(({ name }) => name.includes("/"))) photos.sort((one, other) => (one.name < other.name ? -1 : 1));
  const ids = await Promise.all(photos.map(identity));
  await restored;
  const model = wantedModel();
  const isOtherModels = (item) => model && item?.result && item.model !== model && !isChecked(item);
  const repeated = new Set(ids.filter((id) => isOtherModels(items.get(id)))).size;
  const question = `Another model wrote ${counted(repeated, "unchecked caption")} for these photos. Let ${model} caption them again?`;
  const mayReplace = repeated > 0 && (await confirmed(question, "Replace"));
  if (new Set([...items.keys(), ...ids]).size > settings.most) return refuse();

  const taken = new Set([...items.values()].map(({ name }) => folded(name)));
  const changed = new Map();
  let place = Math.max(0, ...[...items.values()].map((item) => item.place));
  photos.forEach(({ name, file }, index) => {
    const id = ids[index];
    const known = changed.get(id) ?? items.get(id);
    if (file) filesAtHand.set(id, file);
    if (!known) {
      const isRenamed = taken.has(folded(name));
      changed.set(id, { id, place: ++place, name: isRenamed ? distinctName(name, id) : name, isRenamed, model });
      taken.add(folded(name));
    } else if (!known.result || (mayReplace && isOtherModels(known))) {
      changed.set(id, { ...known, model, result: undefined, error: undefined });
    }
  });
  put([...changed.values()]);
  // A renamed photo goes into the zip, since the visitor has no file of that name.
  storeFiles([...changed.keys()], (id) => items.has(id) && (!items.get(id).result || items.get(id).isRenamed));

  const passedOver = [
    photos.length > changed.size && `${counted(photos.length - changed.size, "photo")} already in the batch`,
    others && `${counted(others, "file")} of other kinds`,
  ].filter(Boolean);
  if (passedOver.length) warn("added", `Passed over: ${passedOver.join(" and ")}.`);
  else if (!photos.length) warn("added", "That holds no photo.");
  else withdraw("added");
}
