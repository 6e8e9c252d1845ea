// Finding photos: at once by the words that they carry, and with the server by what they show.

import { ask } from "../connection.js";
import { textOf } from "./items.js";

// Chinese and Japanese have no spaces, so each of their characters is a word.
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]/gu;
const wordsOf = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").replace(UNSPACED, " $& ").toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

// Every key that is typed looks through the whole batch.
const held = new WeakMap();
function heldBy(item) {
  if (!held.has(item)) held.set(item, wordsOf([textOf(item), item.name, ...(item.result?.keywords ?? [])].join(" ")));
  return held.get(item);
}

// Whether an item's caption, keywords and name hold every word. The last may be half typed.
export function holding(query, isFinished) {
  const wanted = wordsOf(query);
  const matches = (own, word, index) => own === word || (!isFinished && index === wanted.length - 1 && own.startsWith(word));
  return (item) => wanted.every((word, index) => heldBy(item).some((own) => matches(own, word, index)));
}

// A place from 0 to 1 for each matching item's id. Scores are not used, since each model has its own scale.
export async function ranked(query, items) {
  const places = new Map();
  for (const [model, group] of Map.groupBy(items.filter((item) => item.result), (item) => item.model)) {
    const photos = group.map((item) => ({ summary: item.result.summary, keywords: item.result.keywords, text: textOf(item) }));
    const found = await (await ask("page/search", { model, query, photos })).json();
    found.forEach(([index], rank) => places.set(group[index].id, rank / group.length));
  }
  return places;
}
