// A tab that shows the answer to one question about the photo, and asks only when that question changes.

import { fill, make, save } from "../elements.js";
import { chosenModel, server } from "../models.js";
import { splitSuffix } from "../settings.js";
import { createExplorer } from "./explorer.js";

export class Pane {
  #problem = make("p.notice.error", { role: "alert" });
  #results = make("div.explorers");
  #explorers = [];
  #photo;
  #shownPhoto;
  #asked;
  #latest;

  // `question` gives its fields. `subtitle` says what the answer to them is. `parts` go to the explorer.
  constructor(element, { question, subtitle = () => "", ...parts }) {
    Object.assign(this, { element, question, subtitle, parts });
    element.append(this.#problem, this.#results);
    this.#invite();
  }

  // The open tab keeps its picture until the next is ready. Any other must not come back with an earlier photo.
  setPhoto(photo) {
    [this.#photo, this.#asked] = [photo, undefined];
    this.#explorers.forEach((explorer) => explorer.forgetChoices());
    fill(this.#problem);
    if (this.element.hidden) fill(this.#results);
  }

  // Resolves to whether the question was answered.
  refresh() {
    const question = this.question();
    const key = JSON.stringify([question, chosenModel()]);
    if (this.#photo && key !== this.#asked) {
      this.#asked = key;
      this.#latest = this.#ask(this.#photo, question, key);
    }
    return this.#latest;
  }

  // What is copied or saved must follow what has just been typed or chosen, not what is still on show.
  settled = async () => {
    let awaited;
    while (awaited !== this.#latest || !awaited) await (awaited = this.refresh());
    return awaited;
  };

  saveAnimation = async (model, { words, unsure }) => {
    const photo = this.#photo;
    const sentence = words.map(({ word }) => word).join(" ");
    const name = `${splitSuffix(photo.file.name)[0]}.${model.split(/[\\/:]/).findLast(Boolean)}.attention.gif`;
    try {
      save(name, await (await photo.ask("page/animate", { model, sentence, unsure, region: this.question().region })).blob());
    } catch (error) {
      fill(this.#problem, error.message);
    }
  };

  async #ask(photo, question, key) {
    this.#results.setAttribute("aria-busy", true);
    await server;
    const asking = photo.ask("page/explore", { ...question, model: chosenModel() });
    const answer = await asking.then((response) => response.json()).catch((error) => ({ error }));
    if (photo !== this.#photo || key !== this.#asked) return false;
    this.#results.removeAttribute("aria-busy");
    fill(this.#problem, answer.error?.message);
    if (!answer.error) this.#draw({ ...answer, prefix: question.prefix, subtitle: this.subtitle(question) });
    else {
      this.#asked = undefined;
      if (photo !== this.#shownPhoto) this.#invite();
    }
    return !answer.error;
  }

  #draw(answer) {
    this.#shownPhoto = this.#photo;
    const nodes = answer.results.map((result, index) => {
      this.#explorers[index] ??= createExplorer({ settled: this.settled, saveAnimation: this.saveAnimation, ...this.parts });
      this.#explorers[index].update(answer, result);
      return this.#explorers[index].node;
    });
    if (this.parts.controls) this.parts.controls.hidden = false;
    // Putting the same nodes back would take the focus from them.
    if (nodes.at(-1) !== this.#results.lastChild) fill(this.#results, nodes);
  }

  #invite() {
    const hint = make("span.hint", {}, "or pick an example above. Photos go only to the machine that serves this page.");
    fill(this.#results, make("label.empty", { for: "photo-file" }, make("strong", {}, "Drop or paste a photo here"), hint));
  }
}
