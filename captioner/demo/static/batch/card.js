// One photo of the batch, with its caption to correct.

import { candidateButtons, confirmed, fill, make, percent, picture, press } from "../elements.js";
import { retry } from "./captioning.js";
import { confidenceOf, isChecked, isUnsure, isWaiting, items, put, remove, textOf } from "./items.js";
import { filesAtHand } from "./storage.js";

const LONGEST_CAPTION = 2000;

const tidy = (text) => text.replace(/[\s\p{Cc}]+/gu, " ").trim().toWellFormed();

// `step(1)` and `step(-1)` move the focus to a neighbour, or to the nearest that passes a test if one is given.
// `explore` shows a file in the Explore tab.
export function createCard(id, { step, explore }) {
  let item, editor;
  const node = make("li.card", { tabindex: -1 });
  const standing = make("span.standing");

  async function discard() {
    if (isChecked(item) && !(await confirmed(`Remove ${item.name} and its checked caption?`, "Remove"))) return;
    step(1) || step(-1);
    remove([id]);
  }

  function draw() {
    const { name, result, error } = item;
    editor = result && createEditor(id, (by) => step(by, (other) => other.result));
    const link = (title, onclick) => make("button.link", { onclick, "aria-label": `${title} ${name}` }, title);
    fill(
      node,
      result ? picture("img", result.photo.link) : make("p.blank", {}, error ?? "Waiting…"),
      make("p.file", {}, make("span.name", {}, name), standing),
      editor?.box,
      result?.keywords.length > 0 && make("p.keywords", {}, result.keywords.flatMap((word) => [make("span", {}, word), " "])),
      editor?.choices,
      make(
        "div.links",
        {},
        error && link("Retry", () => (step(1) || step(-1), retry([item]))),
        result && filesAtHand.has(id) && link("Explore", () => explore(filesAtHand.get(id))),
        link("Remove", discard),
      ),
    );
  }

  function update(latest) {
    if (latest === item) return;
    // An item from another tab is a copy, so its result is compared by what is in it.
    const shape = (one) => JSON.stringify([one?.error, one?.result?.candidates, Boolean(one)]);
    const isReshaped = shape(latest) !== shape(item);
    item = latest;
    if (isReshaped) draw();
    editor?.update();
    node.classList.toggle("failed", Boolean(item.error));
    const confidence = confidenceOf(item);
    fill(
      standing,
      isUnsure(item) && make("span.badge.unsure", {}, "Unsure"),
      isChecked(item) && make("span.badge.checked", {}, confidence === null ? "Edited" : "Checked"),
      confidence !== null && make("span.score", { title: `Confidence of ${item.model}` }, percent(confidence)),
    );
  }

  // A waiting card's only button is Remove, which one more Enter would press.
  const focus = () => (isWaiting(item) ? node : node.querySelector("textarea, button")).focus();
  return { node, update, focus };
}

function createEditor(id, step) {
  const item = () => items.get(id);
  const { candidates } = item().result;
  let atFocus;
  // Saved at every key, so that a reload loses nothing. An emptied box goes back to the model's caption.
  const write = (text) => put([{ ...item(), text: text || undefined }]);
  const choose = (text) => (write(text), (box.value = textOf(item())));
  const chosen = () => candidates.findIndex(({ text }) => text === textOf(item()));

  const box = make("textarea", { rows: 3, maxlength: LONGEST_CAPTION, "aria-label": `Caption of ${item().name}`, "aria-describedby": "keys" });
  box.onfocus = () => (atFocus = item().text);
  box.oninput = () => write(tidy(box.value));
  box.onblur = () => item() && (box.value = textOf(item()));
  box.onkeydown = (event) => {
    const turn = event.altKey && { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (turn) choose(candidates[order.at((order.indexOf(chosen()) + turn) % order.length)].text);
    else if (event.key === "Escape") choose(atFocus);
    else if (event.key !== "Enter") return;
    else if (event.shiftKey) step(-1);
    else if (!event.repeat) choose(tidy(box.value)), step(1); // a held key would accept captions unread
    event.preventDefault();
  };

  const { buttons, order, listed } = candidateButtons(candidates, (index) => choose(candidates[index].text));
  const choices = make("details", {}, make("summary", {}, "Candidates"), make("div.candidates", {}, listed));

  function update() {
    // What is being typed differs from the saved text by its spaces, which must stay.
    const isTyped = document.activeElement === box && tidy(box.value) === (item().text ?? "");
    if (!isTyped) box.value = textOf(item());
    press(buttons, chosen());
  }
  return { box, choices, update };
}
