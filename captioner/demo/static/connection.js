// Asking the server. A question waits through an outage, a login, a full queue and a model's loading.

import { confirmed, make, number } from "./elements.js";
import { logIn } from "./login.js";
import { tell, withdraw } from "./messages.js";

const RETRY_MILLISECONDS = 1000;
const GATEWAY_ERRORS = [502, 503, 504];

class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}
export class NotLoaded extends Error {}

const pause = () => new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));

// Questions that meet the same obstacle wait for it together.
const underway = new Map();
function together(key, task) {
  if (!underway.has(key)) underway.set(key, task().finally(() => underway.delete(key)));
  return underway.get(key);
}

// Resolves to the response. `body` is a form, or data to send as JSON.
export async function ask(route, body) {
  for (let failures = 0; ; ) {
    const response = await send(route, body);
    if (response?.ok) return response;
    if (!response) {
      // A server that refuses a large request unread also looks like this, so the probe asks for any login.
      const wasDown = await together("outage", reconnect);
      if (!wasDown && ++failures > 1) throw new Refusal("could not be sent to the server", 0);
    } else if (response.status === 401) await together("login", logIn);
    else if (response.status === 429) await together("queue", waitForRoom);
    else {
      const { detail, model, part } = await response.json().catch(() => ({}));
      if (response.status === 409 && model) await prepare(model, part);
      else throw new Refusal(typeof detail === "string" ? detail : `the server answered with status ${response.status}`, response.status);
    }
  }
}

// Resolves to null if the request did not get through.
async function send(route, body) {
  const json = { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const request = body && { method: "POST", ...(body instanceof FormData ? { body } : json) };
  try {
    const response = await fetch(route, request);
    // Read here, since a connection can also drop in the middle of an answer.
    return GATEWAY_ERRORS.includes(response.status) ? null : new Response(await response.arrayBuffer(), response);
  } catch {
    return null;
  }
}

// Resolves, once the server answers, to whether it had been out of reach.
async function reconnect() {
  let response;
  let wasDown = false;
  while (!(response = await send("page/models"))) {
    wasDown = true;
    tell("outage", "The server cannot be reached. The page keeps trying, and what is finished can still be corrected and downloaded.");
    await pause();
  }
  withdraw("outage");
  if (response.status === 401) await together("login", logIn);
  return wasDown || response.status === 401;
}

async function waitForRoom() {
  tell("queue", "The server's queue is full. The page keeps trying.");
  await pause();
  withdraw("queue");
}

// Has the server load a model's "captions" or its "search", and asks the visitor before any download.
export function prepare(model, part) {
  const topic = `${part} ${model}`;
  const what = part === "search" ? "the text encoder for search" : `the model ${model}`;
  return together(topic, async () => {
    try {
      for (let may_download = false; ; ) {
        const { state, done, megabytes } = await (await ask("page/load", { model, part, may_download })).json();
        if (state === "ready") return;
        if (state === "ask") {
          may_download = await confirmed(`The server must first download ${what}: ${number(megabytes)} MB from Hugging Face, once. No photo is sent there.`, "Download");
          if (!may_download) throw new Error("it was not downloaded");
        } else if (done < megabytes) {
          const bar = make("progress", { value: done, max: megabytes, "aria-label": "Download" });
          tell(topic, make("span", {}, `Downloading ${what}: ${number(Math.floor(done))} of ${number(megabytes)} MB`), bar);
        } else tell(topic, `Preparing ${what}…`);
      }
    } catch (error) {
      throw new NotLoaded(`Could not load ${what}: ${error.message}`);
    } finally {
      withdraw(topic);
    }
  });
}
