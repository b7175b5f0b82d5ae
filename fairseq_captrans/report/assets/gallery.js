"use strict";
// Captions and names reach the page only as text nodes and attribute values, never as markup.

const CARDS_AT_A_TIME = 24;
const CANVAS_SIDE = 240;
const { language, runs, photos } = JSON.parse(document.getElementById("gallery").textContent);
const [search, order, count, cards, more] = ["search", "order", "count", "cards", "more"].map((id) =>
  document.getElementById(id),
);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Where the model looked

function weightsOf(packed, word, words) {
  const all = Array.from(atob(packed), (sign) => sign.charCodeAt(0) / 255);
  const width = all.length / words;
  return all.slice(word * width, (word + 1) * width);
}

function boxesOf({ grid, boxes }) {
  if (!grid) return boxes;
  return Array.from({ length: grid * grid }, (_, cell) => {
    const [column, row] = [cell % grid, Math.floor(cell / grid)];
    return [column, row, column + 1, row + 1].map((edge) => edge / grid);
  });
}

function lightUp(canvas, boxes, weights) {
  const context = canvas.getContext("2d");
  context.globalCompositeOperation = "copy";
  context.fillStyle = "rgb(0 0 0 / 75%)";
  context.fillRect(0, 0, CANVAS_SIDE, CANVAS_SIDE);
  context.globalCompositeOperation = "destination-out";
  boxes.forEach((box, region) => {
    const [left, top, right, bottom] = box.map((edge) => Math.round(edge * CANVAS_SIDE));
    context.fillStyle = `rgb(0 0 0 / ${weights[region]})`;
    context.fillRect(left, top, right - left, bottom - top);
  });
  canvas.hidden = false;
}

const gazes = new WeakMap(); // from a word's element to the function that shows its gaze
let shown = null;

function showGaze(word) {
  const card = shown?.closest("article");
  card?.querySelectorAll(".word").forEach((other) => other.style.removeProperty("--weight"));
  card?.querySelector("canvas")?.setAttribute("hidden", "");
  shown?.classList.remove("chosen");
  shown?.closest("section").classList.remove("looking");
  shown = gazes.has(word) ? word : null;
  shown?.classList.add("chosen");
  shown?.closest("section").classList.add("looking");
  gazes.get(shown)?.();
}

function moveAmongWords(event) {
  const sentence = event.target.closest(".pivot, .caption");
  if (!sentence) return;
  const words = [...sentence.querySelectorAll(".word")];
  const at = words.indexOf(event.target);
  const right = getComputedStyle(sentence).direction === "rtl" ? -1 : 1;
  const next = words[{ ArrowRight: at + right, ArrowLeft: at - right, Home: 0, End: words.length - 1 }[event.key]];
  if (event.key === "Escape") showGaze(null);
  if (!next) return;
  event.preventDefault();
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}

// The cards

/** Tab stops once in each sentence. Words are spans, since buttons would break the order of mixed scripts. */
function sentence(className, lang, pieces, gazeOf) {
  const made = element("p", { className, lang, dir: "auto" });
  if (!gazeOf) return made.append(...pieces), made;
  pieces.forEach((piece, index) => {
    const word = element("span", { className: "word", tabIndex: index ? -1 : 0 }, piece.trimStart());
    gazes.set(word, () => gazeOf(index, word));
    made.append(piece.slice(0, piece.length - word.textContent.length), word);
  });
  return made;
}

function resultOf(result, run, canvas) {
  const onPhoto = (packed, index, words) => {
    const boxes = boxesOf(result);
    if (canvas && boxes) lightUp(canvas, boxes, weightsOf(packed, index, words.length));
  };
  const pivotGaze = result.pivotToRegions && ((index) => onPhoto(result.pivotToRegions, index, result.pivot));
  const pivot = result.pivot && sentence("pivot", run.pivotLanguage, result.pivot, pivotGaze);
  const captionGaze = (index, word) => {
    onPhoto(result.toRegions, index, result.caption);
    if (!result.toPivot) return;
    const weights = weightsOf(result.toPivot, index, result.caption.length);
    pivot.querySelectorAll(".word").forEach((other, place) => other.style.setProperty("--weight", weights[place]));
    word.setAttribute("aria-description", `looks most at ${result.pivot[weights.indexOf(Math.max(...weights))]}`);
  };
  const score = element("span", { className: "score" }, result.cider === null ? "" : `CIDEr ${result.cider.toFixed(1)}`);
  const heading = element("h4", {}, element("bdi", {}, run.label), " ", score);
  const caption = sentence("caption", language, result.caption, result.toRegions && captionGaze);
  return element("section", {}, heading, pivot || "", caption);
}

function cardOf(photo) {
  const canvas = photo.image && element("canvas", { width: CANVAS_SIDE, height: CANVAS_SIDE, hidden: true });
  const picture = photo.image
    ? [element("img", { src: photo.image, alt: photo.references[0], lang: language }), canvas]
    : [element("p", { className: "note" }, "This photo was not found.")];
  const references = photo.references.map((text) => element("li", { lang: language, dir: "auto" }, text));
  return element(
    "article",
    { tabIndex: -1 },
    element("h3", {}, element("bdi", {}, photo.name)),
    element("div", { className: "picture" }, ...picture),
    element(
      "div",
      { className: "texts" },
      ...photo.results.map((result, run) => resultOf(result, runs[run], canvas)),
      element("section", { className: "references" }, element("h4", {}, "References"), element("ul", {}, ...references)),
    ),
  );
}

// Searching and sorting

const orders = [["the order of the set", () => 0]];
runs.forEach(({ label }, run) => {
  const score = (photo) => photo.results[run].cider;
  orders.push([`${label}: best first`, (photo) => -score(photo)], [`${label}: worst first`, score]);
});
runs.slice(1).forEach(({ label }, other) => {
  const lead = (photo) => photo.results[other + 1].cider - photo.results[0].cider;
  orders.push([`${label} most above ${runs[0].label}`, (photo) => -lead(photo)]);
  orders.push([`${label} most below ${runs[0].label}`, lead]);
});

const folded = (text) => text.toLowerCase().normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replaceAll("ı", "i");

function textOf(photo) {
  const written = photo.results.flatMap(({ caption, pivot }) => [caption.join(""), (pivot || []).join("")]);
  return (photo.text ??= folded([photo.name, ...photo.references, ...written].join("\n")));
}

let matching = [];

function showMore() {
  const next = matching.slice(cards.childElementCount, cards.childElementCount + CARDS_AT_A_TIME).map(cardOf);
  cards.append(...next);
  more.hidden = cards.childElementCount === matching.length;
  return next[0];
}

function showMatching() {
  const terms = folded(search.value).split(/\s+/).filter(Boolean);
  const [, key] = orders[order.selectedIndex];
  matching = photos.filter((photo) => terms.every((term) => textOf(photo).includes(term)));
  matching.sort((one, other) => key(one) - key(other));
  count.textContent = `${matching.length.toLocaleString("en")} of ${photos.length.toLocaleString("en")} photos`;
  cards.replaceChildren();
  showMore();
}

order.append(...orders.map(([label]) => element("option", {}, label)));
search.addEventListener("input", showMatching);
order.addEventListener("change", showMatching);
more.addEventListener("click", () => showMore().focus());
cards.addEventListener("keydown", moveAmongWords);
cards.addEventListener("focusin", (event) => showGaze(event.target));
cards.addEventListener("focusout", () => showGaze(null));
cards.addEventListener("mouseover", (event) => showGaze(gazes.has(event.target) ? event.target : document.activeElement));
cards.addEventListener("mouseleave", () => showGaze(document.activeElement));
showMatching();
