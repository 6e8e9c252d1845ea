// The batch as files. They are written here so that they need no server, and a test holds them to the
// bytes that `records/formats.py` writes.

import { splitSuffix } from "../settings.js";
import { folded } from "./adding.js";
import { confidenceOf, isUnsure, textOf } from "./items.js";
import { fileOf } from "./storage.js";
import { zip } from "./zip.js";

const FORMULA = /^'*(\s*[=+\-@]|[\t\r\n])/;
const CONTROL = /[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff]/g;

const oneLine = (text) => text.replace(CONTROL, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
const decimal = (value) => (Number.isInteger(value) ? value.toFixed(1) : value);
const cell = (text) => `"${FORMULA.test(text) ? "'" : ""}${text.toWellFormed().replaceAll('"', '""')}"`;
const json = (text) => oneLine(JSON.stringify(text));
const captioned = (items) => items.filter((item) => item.result);

function csv(items) {
  const row = (item) => `${cell(item.name)},${cell(textOf(item))},${decimal(confidenceOf(item)) ?? '""'},"${isUnsure(item)}"\n`;
  return new Blob(["\ufefffile_name,text,confidence,unsure\n", captioned(items).map(row).join("")], { type: "text/csv" });
}

function jsonl(items) {
  const line = (item) =>
    `{"file_name": ${json(item.name)}, "text": ${json(textOf(item))}, "confidence": ${decimal(confidenceOf(item))}, "unsure": ${isUnsure(item)}}\n`;
  return new Blob([captioned(items).map(line).join("")], { type: "application/jsonl" });
}

// `a.txt`, or `a.jpg.txt` where another photo could claim that. A sidecar has no room for doubt, so an unsure
// caption gets none.
async function sidecars(items) {
  const claims = Map.groupBy(items.flatMap(({ name }) => [name, splitSuffix(name)[0]]), folded);
  const members = [];
  for (const item of captioned(items)) {
    const [stem] = splitSuffix(item.name);
    const name = `${claims.get(folded(stem)).length > 1 ? item.name : stem}.txt`;
    if (!isUnsure(item)) members.push({ name, content: `${oneLine(textOf(item))}\n` });
    if (!item.isRenamed) continue;
    const content = await fileOf(item.id);
    if (!content) throw new Error(`the browser no longer has ${item.name}; add it again`);
    members.push({ name: item.name, content });
  }
  return zip(members);
}

export const WRITERS = { csv, jsonl, zip: sidecars };
