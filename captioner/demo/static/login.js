// Asks for the password over the page, so that no work is lost to it.

import { byId, make } from "./elements.js";
import { tell, withdraw } from "./messages.js";

const dialog = byId("login");
const form = dialog.querySelector("form");
const problem = dialog.querySelector(".error");

export function logIn() {
  tell("login", make("span", {}, "This server asks you to log in."), make("button.link", { onclick: () => dialog.showModal() }, "Log in"));
  dialog.showModal();
  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      const response = await fetch("login", { method: "POST", body: new URLSearchParams(new FormData(form)) }).catch(() => null);
      if (!response?.ok) {
        problem.textContent = response?.status === 400 ? "The user or the password is wrong." : "The server cannot be reached.";
        return;
      }
      problem.textContent = "";
      form.reset();
      dialog.close();
      withdraw("login");
      resolve();
    };
  });
}
