// The cards on show. They are made as the visitor nears them, so a large batch is as quick as a small one.

import { byId } from "../elements.js";
import { createCard } from "./card.js";

const PAGE = 48;

export function createGallery(explore) {
  const [list, more] = [byId("cards"), byId("more")];
  const cards = new Map();
  let items = [];
  let limit = PAGE;

  function step(id, by, isStop = () => true) {
    let place = items.findIndex((item) => item.id === id) + by;
    while (items[place] && !isStop(items[place])) place += by;
    if (!items[place]) return false;
    while (place >= limit) extend();
    cards.get(items[place].id).focus();
    cards.get(items[place].id).node.scrollIntoView({ block: "nearest" });
    return true;
  }

  function show(latest) {
    items = latest;
    const shown = items.slice(0, limit);
    const ids = new Set(shown.map(({ id }) => id));
    for (const [id, card] of cards) {
      // New results may push the card that is being typed in past the limit.
      if (!ids.has(id) && card.node.contains(document.activeElement) && items.slice(limit).some((item) => item.id === id)) return extend();
    }
    for (const [id, card] of cards) if (!ids.has(id)) card.node.remove(), cards.delete(id);
    arrange(
      shown.map((item) => {
        if (!cards.has(item.id)) cards.set(item.id, createCard(item.id, { step: (...how) => step(item.id, ...how), explore }));
        cards.get(item.id).update(item);
        return cards.get(item.id).node;
      }),
    );
    more.hidden = items.length <= limit;
  }

  // The others move around the card that has the focus, which moving would take from it.
  function arrange(nodes) {
    const anchor = Math.max(0, nodes.findIndex((node) => node.contains(document.activeElement)));
    if (nodes.length && !nodes[anchor].isConnected) list.prepend(nodes[anchor]);
    for (let place = anchor - 1; place >= 0; place--) if (nodes[place].nextSibling !== nodes[place + 1]) nodes[place + 1].before(nodes[place]);
    for (let place = anchor + 1; place < nodes.length; place++) if (nodes[place].previousSibling !== nodes[place - 1]) nodes[place - 1].after(nodes[place]);
  }

  function extend() {
    limit += PAGE;
    show(items);
  }

  more.onclick = extend;
  new IntersectionObserver((entries) => entries.at(-1).isIntersecting && extend(), { rootMargin: "800px" }).observe(more);
  return { show, rewind: () => (limit = PAGE) };
}
