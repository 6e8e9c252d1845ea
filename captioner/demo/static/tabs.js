// The tabs. The open one is in the address, so a reload comes back to it.

import { byId } from "./elements.js";

const tabs = [...document.querySelectorAll("[role=tab]")];
const names = tabs.map((tab) => tab.getAttribute("aria-controls"));
let current, listener;

export const currentTab = () => current;

export function openTab(name) {
  current = name;
  tabs.forEach((tab, index) => {
    const isOpen = names[index] === name;
    tab.setAttribute("aria-selected", isOpen);
    tab.tabIndex = isOpen ? 0 : -1;
    byId(names[index]).hidden = !isOpen;
  });
  // A proxy's prefix may have been typed without its last slash, and the stored copy of the page has one.
  history.replaceState(history.state, "", `./${location.search}#${name}`);
  listener();
}

export function startTabs(onOpen) {
  listener = onOpen;
  tabs.forEach((tab, index) => {
    tab.onclick = () => openTab(names[index]);
    tab.onkeydown = (event) => {
      const target = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: -1 }[event.key];
      if (target === undefined) return;
      event.preventDefault();
      openTab(names.at(target % tabs.length));
      tabs.at(target % tabs.length).focus();
    };
  });
  onhashchange = () => openTab(names.find((name) => `#${name}` === location.hash) ?? names[0]);
  onhashchange();
}
