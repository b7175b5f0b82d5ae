// Small things that all views use. Users' text enters the page only as text nodes.

import { setting } from "./server.js";

export const STATES = {
  open: "No caption yet",
  unreviewed: "To check",
  written: "Written",
  corrected: "Corrected",
  accepted: "Accepted",
  earlier: "Captioned earlier",
  skipped: "Skipped",
  unusable: "Unusable",
};
export const CAPTIONED = ["written", "corrected", "accepted", "earlier"];
export const UNDECIDED = ["open", "unreviewed"];

export const $ = (selector) => document.querySelector(selector);
export const number = (value) => value.toLocaleString("en");
export const counted = (value, thing) => `${number(value)} ${thing}${value === 1 ? "" : "s"}`;
export const sum = (counts, states = Object.keys(STATES)) => states.reduce((all, state) => all + (counts[state] ?? 0), 0);
export const shortName = (card) => card.name.slice(card.name.indexOf("/") + 1);

/** A model's suggestion is not in the file, but is a caption to check all the same. */
export function stateTag(card) {
  const state = card.state === "open" && card.suggestions.length ? "unreviewed" : card.state;
  return { textContent: STATES[state], className: `tag ${state}` };
}

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** For an element that holds a caption. */
export function inLanguage(node) {
  const { tag, direction } = setting.language;
  // Many languages are also written in another script than their usual one.
  return Object.assign(node, { lang: tag, dir: direction === "rtl" ? "rtl" : "auto" });
}

/** A screen reader would read an unchanged status again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function speak(...parts) {
  $("#spoken").replaceChildren(...parts);
}

export function tell(name, detail) {
  dispatchEvent(new CustomEvent(name, { detail }));
}
