// The three tabs that are about one photo, and their controls.

import { byId } from "../elements.js";
import { currentTab } from "../tabs.js";
import { Pane } from "./pane.js";
import { Photo } from "./photo.js";
import { Region } from "./region.js";

const [beam, prefix, typed, steering, typing] = ["beam", "prefix", "typed", "steering", "typing"].map(byId);
const region = new Region(refreshOpenPane);
const panes = {
  explore: new Pane(byId("explore"), {
    question: () => ({ beam: beam.valueAsNumber, prefix: prefix.value.trim(), region: region.edges }),
    subtitle: (question) => question.region && ", on the region",
    controls: steering,
    region,
  }),
  compare: new Pane(byId("compare"), { question: () => ({ compare: true }), listsCandidates: false }),
  sentence: new Pane(byId("sentence"), {
    question: () => ({ sentence: typed.value.trim() }),
    subtitle: (question) => (question.sentence ? ", on your words" : ": its own caption, until you type one"),
    listsCandidates: false,
  }),
};

export function refreshOpenPane() {
  panes[currentTab()]?.refresh();
}

export function showPhoto(file) {
  // These were about the last photo, and would bend this one's caption.
  prefix.value = "";
  region.set(null);
  const photo = new Photo(file);
  for (const pane of Object.values(panes)) pane.setPhoto(photo);
  refreshOpenPane();
}

for (const form of [steering, typing]) {
  form.onchange = refreshOpenPane;
  form.onsubmit = (event) => (event.preventDefault(), refreshOpenPane());
}
beam.oninput = () => (byId("beam-shown").textContent = beam.value);
