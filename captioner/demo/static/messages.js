// What the visitor is told. Each topic has one message, however many photos it concerns.

import { byId, fill, make } from "./elements.js";

const shown = new Map();

export function tell(topic, ...content) {
  const node = shown.get(topic) ?? make("p.notice");
  shown.set(topic, node);
  fill(node, ...content);
  if (!node.isConnected) byId("messages").append(node);
}

// For what will not pass by itself.
export function warn(topic, text) {
  tell(topic, make("span", {}, text), make("button.link", { onclick: () => withdraw(topic) }, "Dismiss"));
}

export function withdraw(topic) {
  shown.get(topic)?.remove();
}
