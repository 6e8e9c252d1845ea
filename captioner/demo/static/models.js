// The choice of model. It is kept in the tab's history, so a reload comes back to it.

import { ask, prepare } from "./connection.js";
import { byId, fill, make } from "./elements.js";
import { warn, withdraw } from "./messages.js";

const select = byId("model");
let chosen;

// Resolves once the server has been reached.
export const server = ask("page/models").then(async (response) => {
  const offer = await response.json();
  fill(select, offer.models.map((name) => make("option", { value: name }, name)));
  chosen = select.value = offer.models.find((name) => name === history.state?.model) ?? offer.models[0];
  return offer;
});

// Undefined until then.
export const chosenModel = () => chosen;

// The one on show, which may still be loading. Photos that are added to the batch wait for it.
export const wantedModel = () => select.value || undefined;

// For a single photo, the earlier model stays in use until the new one is ready.
export function onModelChange(listener) {
  select.onchange = async () => {
    const wanted = select.value;
    withdraw("model");
    try {
      await prepare(wanted, "captions");
      if (select.value !== wanted) return;
      chosen = wanted;
      history.replaceState({ model: chosen }, "");
      listener();
    } catch (error) {
      warn("model", error.message);
      if (select.value === wanted) select.value = chosen;
    }
  };
}
