// Draws a photo with one model's captions. Everything needed came with the answer, so choosing a word never waits.
// It outlives each answer, so that the view, the candidate and a click that is under way do too.

import { candidateButtons, copy, fill, make, percent, press } from "../elements.js";
import { watchPointer } from "./pointer.js";
import { VIEWS, indexOfLargest, peak } from "./views.js";

const DOUBTED_BELOW = 0.02;
const PLAY_MILLISECONDS = 700;
const UNSURE = "The model is unsure. It does not know what this is, so check its words.";

const chance = (word) => (word.probability === 0 ? "not in the vocabulary" : `${percent(word.probability)} likely`);
const quoted = (words) => [...new Set(words.map(({ word }) => `“${word}”`))].join(", ");

function verdict({ words, confidence }, { typed, prefix }) {
  if (!typed) return [`Confidence ${percent(confidence)}.`, prefix && ` You wrote “${prefix}”, and the model went on from there.`];
  const unknown = quoted(words.filter((word) => word.probability === 0));
  const doubted = quoted(words.filter((word) => word.probability > 0 && word.probability < DOUBTED_BELOW));
  if (!unknown && !doubted) return ["The model doubts none of these words."];
  return [doubted && `The model doubts ${doubted}. `, unknown && `It does not know ${unknown}.`];
}

// `settled` resolves to whether the latest question has been answered. `region` and `controls` may be left out.
export function createExplorer({ settled, saveAnimation, region, controls, listsCandidates = true }) {
  let answer, result, caption, chosen, picked, view, words, options, timer, wantedText;
  let viewName = "Heat map";
  const stage = make("div.stage");
  const label = make("p.label", { role: "status" });
  const heading = make("h2");
  const sentence = make("div.sentence", { role: "toolbar", "aria-label": "Words of the caption" });
  const judgement = make("p.verdict", { role: "status" });
  const notices = make("div.notices");
  const candidates = make("div.candidates");

  function choose(index) {
    chosen = (index + words.length) % words.length;
    press(words, chosen);
    words.forEach((button, place) => (button.tabIndex = place === chosen ? 0 : -1));
    const word = caption.words[chosen];
    fill(label, word && [make("b", {}, word.word), word.typed ? "your word" : chance(word)]);
    view.show?.(chosen);
  }

  function pick(index) {
    play(false);
    choose(index);
    picked = chosen;
  }

  function pickSpot([x, y]) {
    if (result.note || viewName !== "Heat map") return;
    const cell = (share, axis) => Math.min(caption.grid[axis] - 1, Math.floor(share * caption.grid[axis])) - caption.corner[axis];
    const index = caption.spots[cell(y, 0)]?.[cell(x, 1)] ?? -1;
    if (index >= 0) pick(index);
    else fill(label, "No word looked there.");
  }

  function play(on) {
    clearInterval(timer);
    player.textContent = on ? "Pause" : "Play";
    timer = on && setInterval(() => (stage.offsetParent ? choose(chosen + 1) : play(false)), PLAY_MILLISECONDS);
    if (on) choose(0);
  }

  function setView(name) {
    const wasFocused = document.activeElement === region?.box;
    viewName = name;
    press(switches, Object.keys(VIEWS).indexOf(name));
    view = VIEWS[result.note ? "Photo" : name](answer.photo, caption, pick);
    fill(stage, view.node);
    if (region && view.node.matches(".frame")) view.node.append(region.box);
    if (wasFocused) region.box.focus();
    choose(chosen);
  }

  function wordButton(word, place) {
    const isDoubted = answer.typed && word.probability < DOUBTED_BELOW;
    const attributes = {
      style: `--probability: ${word.probability}`,
      title: word.typed ? "Your word" : chance(word),
      onclick: () => pick(place),
      onpointermove: () => place !== chosen && !timer && choose(place),
    };
    return make(`button.word${word.typed ? ".typed" : isDoubted ? ".doubted" : ""}`, attributes, word.word);
  }

  function setCaption(index) {
    const before = caption;
    caption = result.candidates[index];
    press(options, index);
    words = caption.words.map(wordButton);
    fill(sentence, words.flatMap((button) => [button, " "]));
    fill(judgement, verdict(caption, answer));
    fill(notices, caption.unsure && make("p.notice.unsure", { role: "alert" }, UNSURE), result.note && make("p.notice", {}, result.note));
    // Open on a word with something to show: the model's own most sharply focused one.
    const focus = (word) => (result.note || word.filler || word.typed ? 0 : peak(word));
    chosen = picked = before?.text === caption.text ? picked : indexOfLargest(caption.words.map(focus));
    setView(viewName);
  }

  function update(newAnswer, newResult) {
    [answer, result] = [newAnswer, newResult];
    const { buttons, listed } = candidateButtons(result.candidates, (index) => {
      wantedText = result.candidates[index].text;
      setCaption(index);
    });
    options = buttons;
    fill(candidates, listsCandidates && buttons.length > 1 && [make("h3", {}, "Candidates, by confidence"), ...listed]);
    fill(heading, result.model, answer.subtitle);
    node.setAttribute("aria-label", result.model);
    for (const part of [switcher, player, saver, legend]) part.hidden = Boolean(result.note);
    setCaption(Math.max(0, result.candidates.findIndex(({ text }) => text === wantedText)));
  }

  function forgetChoices() {
    wantedText = undefined;
    caption &&= { ...caption, text: undefined };
  }

  async function copyCaption() {
    if (!(await settled())) return;
    copier.textContent = await copy(caption.text).then(() => "Copied", () => "Not allowed to copy");
    setTimeout(() => (copier.textContent = "Copy"), 1500);
  }

  watchPointer(stage, { click: pickSpot, drag: region?.drag, release: region?.release });
  // Hovering only previews, or the pointer would change the word on its way to the photo.
  sentence.onpointerleave = () => timer || choose(picked);
  sentence.onkeydown = (event) => {
    const target = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: -1 }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    pick(target);
    words[chosen].focus();
  };
  const switches = Object.keys(VIEWS).map((name) => make("button", { onclick: () => setView(name) }, name));
  const switcher = make("div.switch", { role: "group", "aria-label": "View" }, switches);
  const copier = make("button.action", { onclick: copyCaption, "aria-live": "polite" }, "Copy");
  const player = make("button.action", { onclick: () => play(!timer) }, "Play");
  const onclick = async () => (await settled()) && saveAnimation(result.model, caption);
  const saver = make("button.action", { onclick }, "Download GIF");
  const legend = make("p.hint", {}, "Choose a word, or click the photo. Stronger shading marks likelier words.", region && " Drag a box to caption only that part.");
  // The box needs the whole photo on show.
  region?.button.addEventListener("click", () => view.node.matches(".frame") || (setView("Heat map"), region.box.focus()));

  const node = make(
    "section.explorer",
    {},
    make("div.viewer", {}, stage, make("div.bar", {}, label, switcher)),
    make("div.reader", {}, heading, sentence, notices, judgement, legend, make("div.actions", {}, copier, player, saver, region?.button), controls, candidates),
  );
  return { node, update, forgetChoices };
}
