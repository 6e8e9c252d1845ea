// The choice of model.

import { ask, prepare } from "./connection.js";
import { byId, fill, make } from "./elements.js";
import { warn, withdraw } from "./messages.js";

const select = byId("model");
let chosen;

// Resolves once the server has been reached.
export const server = ask("page/models").then(async (response) => {
  const offer = await response.json();
  chosen = offer.models[0];
  fill(select, offer.models.map((name) => make("option", { value: name }, name)));
  return offer;
});

// Undefined until then.
export const chosenModel = () => chosen;

// The earlier model stays in use until the new one is ready.
export function onModelChange(listener) {
  select.onchange = async () => {
    const wanted = select.value;
    withdraw("model");
    try {
      await prepare(wanted, "captions");
      if (select.value !== wanted) return;
      chosen = wanted;
      listener();
    } catch (error) {
      warn("model", error.message);
      if (select.value === wanted) select.value = chosen;
    }
  };
}
