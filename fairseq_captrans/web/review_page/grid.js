// All photos, a page at a time, with a search and filters.

import { $, CAPTIONED, STATES, UNDECIDED, counted, element, inLanguage, number, setText, shortName, stateTag, sum, tell } from "./common.js";
import { get, picture } from "./server.js";

const FILTERS = { All: Object.keys(STATES), "To do": UNDECIDED };
for (const state of [...CAPTIONED, "skipped", "unusable"]) FILTERS[STATES[state]] = [state];

let filter = "All";
let starts = [0]; // of the pages so far
let shown = [];
let lastAsked = 0;
let typing;

// Only the pictures that scroll into view are fetched.
const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      target.onload = () => URL.revokeObjectURL(target.src);
      picture(target.card, "small").then((address) => (target.src = address), () => {});
    }
  },
  { rootMargin: "300px" },
);

const chips = Object.keys(FILTERS).map((name) =>
  element("button", { value: name, onclick: () => search(name) }, name, " ", element("span")),
);
$("#filters").append(...chips);

export function showCounts(counts) {
  for (const chip of chips) {
    const count = sum(counts, FILTERS[chip.value]);
    setText(chip.lastChild, number(count));
    chip.hidden = !count && chip.value !== filter;
  }
}

export function search(name = filter) {
  [filter, starts] = [name, [0]];
  return load();
}

export async function load() {
  const asked = ++lastAsked;
  const start = starts.at(-1);
  for (const chip of chips) chip.ariaPressed = String(chip.value === filter);
  const query = { words: $("#words").value, states: FILTERS[filter].join(" "), order: $("#order").value, start };
  const found = await get("cards", query).catch((error) => setText($("#found"), error.message));
  if (!found || asked !== lastAsked) return;
  if (start && !found.cards.length) return search();
  shown = found.cards;
  const end = start + shown.length;
  const part = shown.length < found.total ? `${number(start + 1)} to ${number(end)} of ` : "";
  setText($("#found"), found.total ? part + counted(found.total, "photo") : "No photo fits.");
  watcher.disconnect();
  $("#tiles").replaceChildren(...shown.map(tile));
  $("#pages").hidden = !part;
  $("#earlier-page").disabled = !start;
  $("#later-page").disabled = end >= found.total;
}

function tile(card, at) {
  const image = element("img", { alt: "", card });
  watcher.observe(image);
  const isPeoples = CAPTIONED.includes(card.state);
  const text = card.caption || card.other_captions[0] || (UNDECIDED.includes(card.state) && card.suggestions[0]) || "";
  const onclick = () => tell("chosen", { name: card.name, following: shown.slice(at + 1).map(({ name }) => name) });
  const tag = element("span", stateTag(card));
  const caption = inLanguage(element("span", { className: isPeoples ? "text" : "text faint" }, text));
  return element("li", {}, element("button", { onclick }, image, caption, element("small", {}, tag, element("bdi", {}, shortName(card)))));
}

async function turn(change) {
  change();
  await load();
  scrollTo(0, 0);
  $("#tiles button")?.focus({ preventScroll: true });
}

$("#words").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, 200);
};
$("#order").onchange = () => search();
$("#later-page").onclick = () => turn(() => starts.push(starts.at(-1) + shown.length));
$("#earlier-page").onclick = () => turn(() => starts.pop());
