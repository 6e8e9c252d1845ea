// Sends the waiting photos to the server, a group at a time on each of a few connections.

import { NotLoaded, ask } from "../connection.js";
import { server, wantedModel } from "../models.js";
import { TOO_LARGE, isTooLarge, settings } from "../settings.js";
import { isOurs, isWaiting, items, onChange, put } from "./items.js";
import { dropFiles, fileOf } from "./storage.js";

const MOST_LANES = 5; // a browser has six connections to a server, and the other tabs need one
const GROUP_BYTES = 30e6;

const underway = new Set();
let lanes = 0;

export function retry(failed) {
  put(failed.map((item) => ({ ...item, error: undefined, model: wantedModel() })));
}

export async function startCaptioning() {
  const { models, cores } = await server;
  const fillLanes = () => {
    // One more than the server's cores, so that none is idle while an answer travels.
    while (lanes < Math.min(cores + 1, MOST_LANES)) {
      const waiting = [...items.values()].filter((item) => isOurs(item) && !underway.has(item.id));
      if (!waiting.length) return;
      const group = waiting.filter(({ model }) => model === waiting[0].model).slice(0, settings.group);
      group.forEach(({ id }) => underway.add(id));
      lanes++;
      captionGroup(group, models.includes(group[0].model) ? group[0].model : wantedModel()).finally(() => {
        group.forEach(({ id }) => underway.delete(id));
        lanes--;
        fillLanes();
      });
    }
  };
  onChange(fillLanes);
  fillLanes();
}

async function captionGroup(group, model) {
  const sendable = [];
  for (const item of group) {
    const file = await fileOf(item.id);
    if (file && !isTooLarge(file)) sendable.push({ item, file });
    else finish([item], model, () => ({ error: file ? TOO_LARGE : "the browser cannot open the file; add it again" }));
  }
  if (sendable.length) await send(sendable, model);
}

async function send(photos, model) {
  const group = photos.map(({ item }) => item);
  // Halving finds the one file that spoils a request, and gets a group past a proxy's limit on size.
  const inHalves = async () => {
    await send(photos.slice(0, photos.length >> 1), model);
    await send(photos.slice(photos.length >> 1), model);
  };
  if (photos.length > 1 && photos.reduce((sum, { file }) => sum + file.size, 0) > GROUP_BYTES) return inHalves();
  const form = new FormData();
  form.append("model", model);
  for (const { file } of photos) form.append("photos", file);
  try {
    const answers = await (await ask("page/batch", form)).json();
    finish(group, model, (index) => answers[index]);
  } catch (error) {
    if (error instanceof NotLoaded) finish([...items.values()].filter((item) => item.model === group[0].model), model, () => ({ error: error.message }));
    else if (photos.length > 1) await inHalves();
    else finish(group, model, () => ({ error: error.message }));
  }
}

function finish(group, model, answerOf) {
  const finished = group.flatMap(({ id }, index) => {
    const [item, answer] = [items.get(id), answerOf(index)];
    // Meanwhile it may have been removed, or have been captioned and corrected in another tab.
    return item && isWaiting(item) ? [{ ...item, model, ...(answer.error ? { error: answer.error } : { result: answer }) }] : [];
  });
  put(finished);
  dropFiles(finished.filter((item) => item.result && !item.isRenamed).map(({ id }) => id));
}
