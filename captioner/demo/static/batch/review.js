// The Batch tab: its counts and downloads, and which photos it shows in what order.

import { byId, confirmed, counted, fill, make, number, press, save } from "../elements.js";
import { warn, withdraw } from "../messages.js";
import { retry, startCaptioning } from "./captioning.js";
import { WRITERS } from "./downloads.js";
import { createGallery } from "./gallery.js";
import { isChecked, isUnsure, isWaiting, items, onChange, remove } from "./items.js";
import { holding, ranked } from "./search.js";

const FILTERS = { All: () => true, Unsure: isUnsure, Failed: (item) => item.error, Checked: isChecked };
// By the model's own figure, so that a correction does not move its card.
const sureness = (item, missing) => item.result?.candidates[0].confidence ?? missing;
const ORDERS = {
  "As added": () => 0,
  "Least confident first": (one, other) => sureness(one, 2) - sureness(other, 2),
  "Most confident first": (one, other) => sureness(other, -1) - sureness(one, -1),
};

const [query, order] = [byId("query"), byId("order")];
const all = () => [...items.values()];
let filter = "All";
let places; // of the last search by what photos show
let kept = new Set(); // a photo stays in view when a correction takes it out of the filter
let gallery, filterButtons;

function listed() {
  const holds = holding(query.value, Boolean(places));
  const wanted = all().filter((item) => kept.has(item.id) || (FILTERS[filter](item) && (places?.has(item.id) || holds(item))));
  kept = new Set(wanted.filter((item) => item.result).map(({ id }) => id));
  return wanted.sort(places ? (one, other) => (places.get(one.id) ?? 1) - (places.get(other.id) ?? 1) : ORDERS[order.value]);
}

// A status is read aloud whenever it is set.
function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

function draw() {
  const count = (test) => all().filter(test).length;
  const [done, waiting, unsure, failed] = [(item) => item.result, isWaiting, isUnsure, FILTERS.Failed].map(count);
  byId("no-batch").hidden = items.size > 0;
  byId("review").hidden = items.size === 0;
  const parts = [`${number(done)} of ${number(items.size)} captioned`, unsure && `${number(unsure)} unsure`, failed && `${number(failed)} failed`];
  setText("counts", parts.filter(Boolean).join(", "));
  Object.assign(byId("progress"), { max: items.size || 1, value: items.size - waiting, hidden: !waiting });
  byId("retry").hidden = !failed;
  setText("included", waiting ? `Download the ${number(done)} finished so far` : "Download");
  for (const button of document.querySelectorAll("[data-format]")) button.disabled = !done;
  Object.values(FILTERS).forEach((test, index) => fill(filterButtons[index].lastChild, number(count(test))));
  press(filterButtons, Object.keys(FILTERS).indexOf(filter));
  order.parentElement.hidden = Boolean(places);

  const shown = listed();
  const byWords = `${counted(shown.length, "photo")} with these words in the caption, keywords or name. Search also finds photos by what they show.`;
  setText("found", places ? `${counted(shown.length, "photo")}, best match first.` : query.value.trim() ? byWords : shown.length ? "" : "No photo to show.");
  gallery.show(shown);
}

function drawAnew() {
  kept = new Set();
  gallery.rewind();
  draw();
  if (byId("review").getBoundingClientRect().top < 0) byId("review").scrollIntoView();
}

async function search(event) {
  event.preventDefault();
  const asked = query.value;
  if (!asked.trim()) return;
  withdraw("search");
  try {
    const found = await ranked(asked, all());
    if (query.value !== asked) return;
    // The pictures say nothing of a name, or of what a person has written, so those matches lead.
    const holds = holding(asked, true);
    for (const item of all()) if (holds(item)) found.set(item.id, (found.get(item.id) ?? 1) - 2);
    places = found;
    drawAnew();
  } catch (error) {
    warn("search", error.message);
  }
}

async function download(format) {
  withdraw("download");
  try {
    save(`captions.${format}`, await WRITERS[format](all()));
    const unsure = all().filter(isUnsure).length;
    if (unsure && format === "zip") warn("download", `Left out of the zip: ${counted(unsure, "unsure caption")}. Correct or accept one to include it.`);
  } catch (error) {
    warn("download", `captions.${format} could not be made: ${error.message}`);
  }
}

export function showAll() {
  if (filter === "All" && !query.value) return;
  [filter, places, query.value] = ["All", undefined, ""];
  drawAnew();
}

async function clear() {
  if (!(await confirmed(`Delete ${counted(items.size, "photo")} and their captions from this browser? Your files are not touched.`, "Delete"))) return;
  showAll();
  ["added", "download", "search"].forEach(withdraw);
  remove([...items.keys()]);
  byId("batch-tab").focus();
}

export function startReview(explore) {
  gallery = createGallery(explore);
  filterButtons = Object.keys(FILTERS).map((name) => make("button", { onclick: () => ((filter = name), drawAnew()) }, `${name} `, make("span")));
  fill(byId("filters"), filterButtons);
  fill(order, Object.keys(ORDERS).map((name) => make("option", {}, name)));
  order.onchange = drawAnew;
  query.oninput = () => ((places = undefined), drawAnew());
  byId("search").onsubmit = search;
  byId("retry").onclick = () => retry(all().filter(FILTERS.Failed));
  byId("clear").onclick = clear;
  for (const button of document.querySelectorAll("[data-format]")) button.onclick = () => download(button.dataset.format);
  onChange(draw);
  startCaptioning();
}
