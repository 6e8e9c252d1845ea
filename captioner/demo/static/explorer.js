// Draws a photo with each model's captions. Everything needed came with the answer, so nothing here waits.

const DOUBTED_BELOW = 0.02;
const PLAY_MILLISECONDS = 700;
const VIEWS = { "Heat map": heatView, "All words": panelsView, Alignment: alignmentView, Photo: photoView };

const peak = (word) => Math.max(...word.cells.flat());
const chance = (word) => (word.probability === 0 ? "not in the vocabulary" : `${percent(word.probability)} likely`);
const press = (buttons, chosen) => buttons.forEach((button, index) => (button.ariaPressed = index === chosen));
const indexOfLargest = (values) => values.indexOf(Math.max(...values));

function frame(photo, alt, ...layers) {
  const style = `--aspect: ${photo.width / photo.height}`;
  return make("div.frame", { style }, make("img.photo", { src: photo.link, alt }), layers);
}

// A view returns its node, and may return `show`, which is called with the index of each word chosen.

function photoView(photo, caption) {
  return { node: frame(photo, caption.text) };
}

function heatView(photo, caption, choose) {
  const layers = caption.words.map((word) => make("img.heat", { src: word.layer, alt: "" }));
  const label = make("span.label");
  const node = frame(photo, caption.text, ...layers, label);
  node.title = "Click a spot to find the word that looked there most";
  node.onclick = (event) => {
    const box = node.getBoundingClientRect();
    const at = (list, share) => list[Math.min(list.length - 1, Math.max(0, Math.floor(share * list.length)))];
    const [x, y] = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
    choose(indexOfLargest(caption.words.map((word) => at(at(word.cells, y), x))));
  };
  const show = (chosen) => {
    layers.forEach((layer, index) => layer.classList.toggle("shown", index === chosen));
    fill(label, make("b", {}, caption.words[chosen].word), chance(caption.words[chosen]));
  };
  return { node, show };
}

function panelsView(photo, caption, choose) {
  const panels = caption.words.map((word, index) =>
    make(
      "button.panel",
      { onclick: () => choose(index), tabindex: -1 },
      frame(photo, "", make("img.heat.shown", { src: word.layer, alt: "" })),
      make("span", {}, make("b", {}, word.word), percent(word.probability)),
    ),
  );
  return { node: make("div.panels", {}, panels), show: (chosen) => press(panels, chosen) };
}

// A row for each word and a column for each region in reading order, headed by that part of the photo.
function alignmentView(photo, caption, choose) {
  const [rows, columns] = [caption.words[0].cells.length, caption.words[0].cells[0].length];
  const place = (region) => `--row: ${Math.floor(region / columns)}; --column: ${region % columns}`;
  const marker = make("div.marker");
  const reading = make("p.reading");
  const point = (index, region) => {
    const word = caption.words[index];
    marker.style.cssText = place(region);
    const where = `row ${Math.floor(region / columns) + 1}, column ${(region % columns) + 1}`;
    fill(reading, make("b", {}, word.word), ` gives ${percent(word.cells.flat()[region])} of its attention to ${where}.`);
  };
  const lines = caption.words.map((word, index) => {
    const strongest = peak(word);
    const cells = word.cells.flat().map((share, region) => {
      const onpointerenter = () => (choose(index), point(index, region));
      return make("i", { style: `--strength: ${share / strongest}`, onpointerenter });
    });
    return make("div.line", {}, make("span", {}, word.word), cells);
  });
  const crops = caption.words[0].cells.flat().map((_, region) => make("i", { style: place(region) }, make("img", { src: photo.link, alt: "" })));
  const matrix = make("div.matrix", { role: "img", "aria-label": "Attention by word and region" }, make("div.line.crops", {}, make("span"), crops), lines);
  const key = make("div.key", {}, frame(photo, "", marker), make("div", {}, reading, make("p.reading", {}, "Each column is one region of the photo, in reading order.")));
  const show = (chosen) => {
    lines.forEach((line, index) => line.classList.toggle("chosen", index === chosen));
    point(chosen, indexOfLargest(caption.words[chosen].cells.flat()));
  };
  return { node: make("div.alignment", { style: `--rows: ${rows}; --columns: ${columns}` }, matrix, key), show };
}

function verdict(caption, typed) {
  const list = (test) => caption.words.filter(test).map((word) => `“${word.word}”`).join(", ");
  if (!typed) return [`Confidence ${percent(caption.confidence)}.`];
  const unknown = list((word) => word.probability === 0);
  const doubted = list((word) => word.probability > 0 && word.probability < DOUBTED_BELOW);
  if (!unknown && !doubted) return ["The model doubts none of these words."];
  return [doubted && `The model doubts ${doubted}. `, unknown && `It does not know ${unknown}.`];
}

function explorer({ photo, typed }, { model, note, candidates }) {
  let caption, chosen, picked, view, words, timer;
  let viewName = note ? "Photo" : "Heat map";
  const stage = make("div.stage");
  const sentence = make("div.sentence", { role: "toolbar", "aria-label": "Words of the caption" });
  const judgement = make("p.verdict", { role: "status" });

  function choose(index) {
    chosen = (index + words.length) % words.length;
    press(words, chosen);
    words.forEach((button, place) => (button.tabIndex = place === chosen ? 0 : -1));
    view.show?.(chosen);
  }

  function pick(index) {
    play(false);
    choose(index);
    picked = chosen;
  }

  function play(on) {
    clearInterval(timer);
    player.textContent = on ? "Pause" : "Play";
    timer = on && setInterval(() => (stage.isConnected ? choose(chosen + 1) : play(false)), PLAY_MILLISECONDS);
    if (on) choose(0);
  }

  function setView(name) {
    viewName = name;
    press(switches, Object.keys(VIEWS).indexOf(name));
    view = VIEWS[name](photo, caption, pick);
    fill(stage, view.node);
    choose(chosen);
  }

  function setCaption(index) {
    caption = candidates[index];
    press(options, index);
    words = caption.words.map((word, place) => {
      const attributes = {
        style: `--probability: ${word.probability}`,
        title: chance(word),
        onclick: () => pick(place),
        onpointermove: () => place !== chosen && !timer && choose(place),
      };
      return make(typed && word.probability < DOUBTED_BELOW ? "button.word.doubted" : "button.word", attributes, word.word);
    });
    fill(sentence, words.flatMap((button) => [button, " "]));
    fill(judgement, verdict(caption, typed));
    // Open on a word with something to show: the most sharply focused one that is not "a" or "of".
    chosen = note ? 0 : indexOfLargest(caption.words.map((word) => (word.word.length > 2 ? peak(word) : 0)));
    picked = chosen;
    setView(viewName);
  }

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
  const options = candidates.map(({ text, confidence }, index) =>
    make("button.candidate", { onclick: () => setCaption(index) }, make("span", {}, text), make("span.score", { title: "Confidence" }, percent(confidence))),
  );
  const player = make("button.action", { onclick: () => play(!timer) }, "Play");
  const save = () => trigger("download", { model, sentence: caption.words.map((word) => word.word).join(" ") });
  setCaption(0);

  const unsure = "The model is unsure. It does not know what this is, so check its words.";
  const legend = make("p.hint", {}, !note && "Choose a word to see where the model looked. ", "Stronger shading marks likelier words.");
  return make(
    "section.explorer",
    { "aria-label": model },
    make("div.viewer", {}, stage, !note && make("div.switch", { role: "group", "aria-label": "View" }, switches)),
    make(
      "div.reader",
      {},
      make("h2", {}, model),
      caption.unsure && make("p.notice.unsure", { role: "alert" }, unsure),
      sentence,
      judgement,
      legend,
      note ? make("p.notice", {}, note) : make("div.actions", {}, player, make("button.action", { onclick: save }, "Download GIF")),
      !typed && make("div.candidates", {}, candidates.length > 1 && make("h2", {}, "Candidates"), options),
    ),
  );
}

let drawn;
follow((answer) => {
  // The same answer again, as when a text box loses focus, must not undo the visitor's choice of word.
  const text = JSON.stringify(answer);
  if (text === drawn) return;
  drawn = text;
  if (answer?.results) {
    return fill(element, make("div.explorers", {}, answer.results.map((result) => explorer(answer, result))));
  }
  const invitation = [
    make("strong", {}, "Drop or paste a photo here"),
    make("span.hint", {}, "or pick an example above. Photos go only to the machine that serves this page."),
  ];
  const problem = answer?.error && make("p.notice.error", { role: "alert" }, answer.error);
  fill(element, make("label.empty", { for: "photo-file" }, answer ? problem : invitation));
});
