// The ways to see a caption's attention. A view returns its node, and may return `show`, which is called with
// the index of each word chosen.

import { fill, make, percent, picture, press } from "../elements.js";

export const VIEWS = { "Heat map": heatView, "All words": panelsView, Alignment: alignmentView, Photo: photoView };

export const peak = (word) => Math.max(...word.cells.flat());
export const indexOfLargest = (values) => values.indexOf(Math.max(...values));

function frame(photo, alt, ...layers) {
  return make("div.frame", { style: `--aspect: ${photo.width / photo.height}` }, picture("img.photo", photo.link, alt), layers);
}

function photoView(photo, caption) {
  return { node: frame(photo, caption.text) };
}

function heatView(photo, caption) {
  const layers = caption.words.map((word) => picture("img.heat", word.layer));
  const show = (chosen) => layers.forEach((layer, index) => layer.classList.toggle("shown", index === chosen));
  return { node: frame(photo, caption.text, ...layers), show };
}

function panelsView(photo, caption, choose) {
  const panels = caption.words.map((word, index) =>
    make(
      "button.panel",
      { onclick: () => choose(index) },
      frame(photo, "", picture("img.heat.shown", word.layer)),
      make("span", {}, make("b", {}, word.word), percent(word.probability)),
    ),
  );
  return { node: make("div.panels", {}, panels), show: (chosen) => press(panels, chosen) };
}

// A row for each word and a column for each cell in reading order, headed by that part of the photo.
function alignmentView(photo, { words, grid, corner }, choose) {
  const [across, count] = [words[0].cells[0].length, words[0].cells.flat().length];
  const position = (cell) => [corner[0] + Math.floor(cell / across), corner[1] + (cell % across)];
  const place = (cell) => `--row: ${position(cell)[0]}; --column: ${position(cell)[1]}`;
  const marker = make("div.marker");
  const reading = make("p.reading");
  const point = ({ word, cells }, cell) => {
    const [row, column] = position(cell);
    marker.style = place(cell);
    fill(reading, make("b", {}, word), ` gives ${percent(cells.flat()[cell])} of its attention to row ${row + 1}, column ${column + 1}.`);
  };
  const lines = words.map((word, index) => {
    const strongest = peak(word);
    const squares = word.cells.flat().map((share, cell) => {
      const onpointerenter = () => (choose(index), point(word, cell));
      return make("i", { style: `--strength: ${share / strongest}`, onpointerenter });
    });
    return make("div.line", {}, make("span", {}, word.word), squares);
  });
  const crops = words[0].cells.flat().map((_, cell) => make("i", { style: place(cell) }, picture("img", photo.link)));
  const matrix = make("div.matrix", { role: "img", "aria-label": "Attention by word and cell" }, make("div.line.crops", {}, make("span"), crops), lines);
  const key = make("div.key", {}, frame(photo, "", marker), make("div", {}, reading, make("p.reading", {}, "Each column is one cell of the photo, in reading order.")));
  const show = (chosen) => {
    lines.forEach((line, index) => line.classList.toggle("chosen", index === chosen));
    point(words[chosen], indexOfLargest(words[chosen].cells.flat()));
  };
  const style = `--rows: ${grid[0]}; --columns: ${grid[1]}; --count: ${count}`;
  return { node: make("div.alignment", { style, tabindex: 0, role: "group", "aria-label": "Alignment" }, matrix, key), show };
}
