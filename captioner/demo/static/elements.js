// Put before each of the other scripts. Gradio runs the pair as a function body, with `element`, `props`,
// `trigger`, `upload` and `watch` in scope.

// Children are only ever appended as nodes or text, so no file name or sentence can become markup.
function make(description, attributes = {}, ...children) {
  const [tag, ...classes] = description.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  fill(node, ...children);
  return node;
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter(Boolean));
}

function percent(share) {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`;
}

// Call `draw` now and for each new value, with plain data in place of Gradio's slow reactive proxy.
function follow(draw) {
  const update = () => draw(JSON.parse(JSON.stringify(props.value || null)));
  watch("value", update);
  update();
}
