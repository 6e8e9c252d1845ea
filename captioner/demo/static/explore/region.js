// The box that limits the caption to a part of the photo. `edges` is [left, top, right, bottom], or null.

import { make } from "../elements.js";

const MIDDLE = [0.25, 0.25, 0.75, 0.75];
const STEP = 0.05;
const THINNEST = 0.02;
const SETTLE_MILLISECONDS = 250;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Region {
  edges = null;
  box = make("div.region", { tabindex: 0, role: "application", "aria-label": "Region. Arrows move it, and with Shift resize it.", hidden: "" });
  button = make("button.action", {}, "Region");
  #dragged;
  #timer;

  constructor(changed) {
    this.changed = changed;
    this.button.onclick = () => {
      this.set(this.edges ? null : MIDDLE);
      changed();
      this.box.focus();
    };
    this.box.onkeydown = (event) => this.#press(event);
  }

  set(edges) {
    this.edges = edges && edges.map((edge) => Math.round(edge * 1e4) / 1e4);
    this.button.textContent = edges ? "Whole photo" : "Region";
    this.#draw(this.edges);
  }

  drag = ([startX, startY], [x, y]) => {
    this.#dragged = [Math.min(startX, x), Math.min(startY, y), Math.max(startX, x), Math.max(startY, y)];
    this.#draw(this.#dragged);
  };

  release = (isWanted) => {
    const [left, top, right, bottom] = this.#dragged;
    this.set(isWanted && Math.min(right - left, bottom - top) >= THINNEST ? this.#dragged : this.edges);
    this.changed();
  };

  #draw(edges) {
    this.box.hidden = !edges;
    if (edges) this.box.style.inset = [edges[1], 1 - edges[2], 1 - edges[3], edges[0]].map((share) => `${share * 100}%`).join(" ");
  }

  #press(event) {
    if (event.key === "Escape") return this.button.click(), this.button.focus();
    if (!ARROWS[event.key]) return;
    event.preventDefault();
    const [[left, right], [top, bottom]] = ARROWS[event.key].map((sign, axis) => {
      const [start, end] = [this.edges[axis], this.edges[axis + 2]];
      if (event.shiftKey) return [start, Math.min(1, Math.max(start + THINNEST, end + sign * STEP))];
      const shift = Math.min(1 - end, Math.max(-start, sign * STEP));
      return [start + shift, end + shift];
    });
    this.set([left, top, right, bottom]);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(this.changed, SETTLE_MILLISECONDS);
  }
}
