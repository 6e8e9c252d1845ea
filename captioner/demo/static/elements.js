// Making the page's parts. Children are only ever added as nodes or text, so no name or sentence can become markup.

export const byId = (id) => document.getElementById(id);

export function make(description, attributes = {}, ...children) {
  const [tag, ...classes] = description.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  // The content security policy lets a script set a style, but not a style attribute.
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on") || name === "style") node[name] = value;
    else node.setAttribute(name, value);
  }
  fill(node, ...children);
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter(Boolean));
}

// A browser offers a dragged picture as a file, which the page would take for a new photo.
export const picture = (description, src, alt = "") => make(description, { src, alt, draggable: "false" });

export function press(buttons, chosen) {
  buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
}

export const percent = (share) => (share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`);
export const number = new Intl.NumberFormat("en").format;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// The search chooses by more than confidence, so its choice is marked, and the list follows the figures on show.
export function candidateButtons(candidates, choose) {
  const buttons = candidates.map(({ text, confidence }, index) =>
    make(
      "button.candidate",
      { onclick: () => choose(index) },
      make("span", {}, text, index === 0 && candidates.length > 1 && make("small.tag", {}, "default")),
      make("span.score", { title: "Confidence" }, percent(confidence)),
    ),
  );
  const order = [...candidates.keys()].sort((one, other) => candidates[other].confidence - candidates[one].confidence);
  return { buttons, order, listed: order.map((index) => buttons[index]) };
}

// Resolves to whether the visitor agreed.
export function confirmed(question, yes) {
  return new Promise((resolve) => {
    const buttons = [make("button.action.primary", { value: "yes" }, yes), make("button.action", { autofocus: "" }, "Cancel")];
    const form = make("form", { method: "dialog" }, make("p", {}, question), make("div.actions", {}, buttons));
    const onclose = () => (dialog.remove(), resolve(dialog.returnValue === "yes"));
    const dialog = make("dialog", { onclose, "aria-label": question }, form);
    document.body.append(dialog);
    dialog.showModal();
  });
}

export function save(name, blob) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Over plain HTTP from another machine, a page has only the older way.
  document.addEventListener("copy", (event) => (event.preventDefault(), event.clipboardData.setData("text/plain", text)), { once: true });
  document.execCommand("copy");
}
