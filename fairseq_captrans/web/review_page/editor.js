// One photo at a time. The page moves on only when the server has confirmed that the decision is on the disk.

import { $, STATES, UNDECIDED, element, inLanguage, shortName, speak, stateTag, tell } from "./common.js";
import { get, picture, post, setting } from "./server.js";

const SURENESS = ["The model is unsure", "The model is fairly sure", "The model is sure"];
const CONFIRMATIONS = {
  written: "Your caption is saved.",
  corrected: "Your correction is saved.",
  accepted: "The last caption is accepted.",
  skipped: "The last photo is skipped.",
  unusable: "The last photo is marked as unusable.",
};
const PICTURES_KEPT = 12;
const MOST_STEPS_KEPT = 200;

const box = $("#caption");
const pictures = new Map(); // promises of addresses, by name, the last used last

let card = null; // the photo that is shown, as the text in the box knows it
let beganFrom = ""; // the suggestion that this text began from
let hasTyped = false; // since the photo was shown
let ownText = null; // what the speaker had typed before looking through the suggestions
let isBusy = false;
let isSeen = false; // the picture has arrived, or failed to
let hand = []; // the cards that the server has dealt to this page
let deals = 0;

// All of this survives a reload. `ahead` has names that come before the hand: from the grid, or from going back.
let memory = { page: Math.random().toString(36).slice(2), shown: null, behind: [], ahead: [], undo: [], drafts: {} };

function remember() {
  for (const steps of [memory.behind, memory.undo]) steps.splice(0, steps.length - MOST_STEPS_KEPT);
  sessionStorage.setItem(setting.work, JSON.stringify(memory));
}

export async function start() {
  memory = JSON.parse(sessionStorage.getItem(setting.work)) ?? memory;
  inLanguage(box);
  if (/Mac|iPad/.test(navigator.platform)) $("#undo kbd").textContent = "⌘ Z";
  const last = memory.shown && (await get("card", { name: memory.shown }).catch(() => null));
  await deal();
  show(last ?? hand[0]);
}

/** From the grid. The names in `following` come next. */
export function open(name, following) {
  return exclusively(async () => {
    const found = await get("card", { name });
    if (card) memory.behind.push(card.name);
    memory.ahead = following;
    show(found);
  });
}

export const isFinished = () => !card;

export function focus() {
  if (card && box.value && matchMedia("(hover: none)").matches) return; // a phone's keyboard would hide the suggestions
  (card ? box : $("#finished h2")).focus({ preventScroll: true });
}

/** After a new model, or when photos may have come back. */
export async function dealAgain() {
  await deal().catch(() => {});
  if (!card && hand.length && !$("#finished").hidden) show(hand[0]);
}

// Showing

function show(next) {
  card = next ?? null;
  memory.shown = card?.name ?? null;
  remember();
  $("#trouble").hidden = true;
  $("#back").disabled = $("#back-from-end").hidden = !memory.behind.length;
  $("#undo").disabled = !memory.undo.length;
  if (card) {
    const draft = memory.drafts[card.name];
    if (draft) card = { ...card, version: draft.version };
    [hasTyped, ownText] = [Boolean(draft), null];
    if (draft) setText(draft.text, draft.beganFrom);
    else offerFirst();
    showPicture(card);
    describe();
    if (card.thinking) awaitModel(card.name);
  }
  tell("moved");
}

function offerFirst() {
  const suggestion = card.caption || card.state === "unusable" ? "" : (card.suggestions[0] ?? "");
  setText(card.caption || suggestion, suggestion);
}

function setText(text, suggestion) {
  box.value = text;
  box.setSelectionRange(text.length, text.length);
  beganFrom = suggestion;
}

function describe() {
  $("#name").textContent = shortName(card);
  Object.assign($("#state"), stateTag(card));
  $("#pivot").hidden = !card.pivot;
  $("#pivot p").textContent = card.pivot;
  box.placeholder = card.thinking ? "The model is looking. You need not wait." : "What does the photo show?";

  const level = Math.min(2, Math.floor(3 * card.confidence));
  $("#sureness").dataset.level = level;
  $("#sureness span").textContent = card.confidence === null ? "" : SURENESS[level];
  $("#sureness").title = `Confidence ${card.confidence?.toFixed(2)}, from 0 to 1`;

  const choice = (text) => inLanguage(element("button", { onclick: () => (take(text), box.focus()) }, text));
  $("#suggestions ul").replaceChildren(...card.suggestions.map((text) => element("li", {}, choice(text))));
  $("#others").hidden = !card.other_captions.length;
  $("#others ul").replaceChildren(...card.other_captions.map((text) => inLanguage(element("li", {}, text))));
  reflectText();
}

function reflectText() {
  const text = box.value.trim();
  $("#save span").textContent = text && text === beganFrom ? "Accept" : "Save";
  $("#sureness").hidden = card.confidence === null || beganFrom !== card.suggestions[0];
  $("#suggestions").hidden = card.suggestions.every((suggestion) => suggestion === text);
  for (const button of document.querySelectorAll("#suggestions button")) {
    button.ariaCurrent = String(button.textContent === text);
  }
}

async function awaitModel(name) {
  while (card?.name === name && card.thinking) {
    const fresh = await get("card", { name }).catch(() => null);
    if (card?.name !== name) return;
    if (!fresh || fresh.thinking) {
      await new Promise((wake) => setTimeout(wake, fresh ? 250 : 2000));
      continue;
    }
    const { suggestions, pivot, confidence } = fresh;
    card = { ...card, suggestions, pivot, confidence, thinking: false };
    if (!hasTyped && !box.value) {
      offerFirst();
      speak(inLanguage(element("span", {}, box.value)));
    }
    describe();
  }
}

function loadPicture(wanted) {
  const loading = pictures.get(wanted.name) ?? picture(wanted, "large");
  pictures.delete(wanted.name);
  pictures.set(wanted.name, loading);
  loading.catch(() => pictures.delete(wanted.name));
  for (const [name, old] of [...pictures].slice(0, -PICTURES_KEPT)) {
    pictures.delete(name);
    old.then(URL.revokeObjectURL, () => {});
  }
  return loading;
}

async function showPicture(wanted) {
  const image = $("#photo");
  isSeen = false;
  image.hidden = $("#no-photo").hidden = true; // never the last photo above this one's caption
  const outcome = await loadPicture(wanted).catch((error) => error);
  if (card?.name !== wanted.name) return;
  if (outcome instanceof Error) {
    const advice = outcome.status === 422 ? "Mark it as unusable, or skip it." : "";
    $("#no-photo").textContent = `This photo cannot be shown. ${advice}\n${outcome.message}`;
    $("#no-photo").hidden = false;
  } else {
    Object.assign(image, { src: outcome, alt: `Photo ${shortName(wanted)}`, hidden: false });
  }
  isSeen = true;
}

// Typing

function keepDraft() {
  memory.drafts[card.name] = { text: box.value, beganFrom, version: card.version };
  remember();
}

function take(suggestion) {
  if (box.value.trim() && !card.suggestions.includes(box.value)) ownText = { text: box.value, beganFrom };
  setText(suggestion, suggestion);
  reflectText();
}

/** The speaker's own text is one of the stops, so that a look at the suggestions costs nothing. */
function cycle(step) {
  if (!card.suggestions.length) return;
  const at = card.suggestions.indexOf(box.value);
  const hasOwn = Boolean(ownText || (at < 0 && box.value.trim()));
  const stops = card.suggestions.length + hasOwn;
  const next = at < 0 ? (step > 0 ? 0 : card.suggestions.length - 1) : (at + step + stops) % stops;
  if (next < card.suggestions.length) take(card.suggestions[next]);
  else setText(ownText.text, ownText.beganFrom);
  reflectText();
  speak(inLanguage(element("span", {}, box.value)));
}

// Deciding and moving

async function exclusively(job, failure = "") {
  if (isBusy) return;
  isBusy = true;
  try {
    await job();
  } catch (error) {
    showTrouble(`${failure}${error.message}`);
  } finally {
    isBusy = false;
  }
}

function showTrouble(message, quoted = "", choices = {}) {
  if (!card) return tell("trouble", message);
  $("#trouble p").textContent = message;
  Object.assign(inLanguage($("#trouble blockquote")), { textContent: quoted, hidden: !quoted });
  const buttons = Object.entries(choices).map(([label, onclick]) => element("button", { onclick }, label));
  $("#trouble div").replaceChildren(...buttons);
  $("#trouble").hidden = false;
  $("#trouble").scrollIntoView({ block: "nearest" });
}

function flash(message) {
  $("#hint").textContent = message;
  $("#hint").animate({ opacity: [1, 1, 0], offset: [0, 0.8, 1] }, 700 + 50 * message.length);
}

function announce(message) {
  flash(message);
  speak(`${message} `, card ? `Photo ${shortName(card)}. ` : "", inLanguage(element("span", {}, card ? box.value : "")));
}

async function deal() {
  const asked = ++deals;
  const dealt = await post("next", { page: memory.page });
  if (asked !== deals) return; // it may hold a photo that has been decided on since
  hand = dealt;
  hand.forEach(loadPicture);
}

async function moveOn(message) {
  const last = card.name;
  const others = () => hand.filter(({ name }) => name !== last);
  let next;
  if (memory.ahead.length) {
    next = await get("card", { name: memory.ahead[0] });
    memory.ahead.shift();
  } else {
    if (!others().length) await deal();
    [next] = others();
  }
  hand = others();
  memory.behind.push(last);
  show(next);
  announce(message);
  deal().catch(() => {}); // the next decision shows what is wrong
  if (memory.ahead.length) get("card", { name: memory.ahead[0] }).then(loadPicture, () => {});
}

function decide(action, version = card.version) {
  return exclusively(async () => {
    const { name } = card;
    const text = box.value;
    let answer;
    try {
      answer = await post("decide", {}, { name, version, action, text, began_from: beganFrom });
    } catch (error) {
      if (error.status === 409) return showConflict(action, error.card);
      throw error;
    }
    if (answer.card.version !== version) memory.undo.push({ name, version: answer.card.version, rows: answer.before });
    card = answer.card;
    tell("counted", answer.counts);
    if (box.value !== text && hasTyped) { // the speaker went on typing while this was saved
      keepDraft();
      return describe();
    }
    if (hasTyped && !card.caption) keepDraft(); // a key pressed by mistake costs no text
    else delete memory.drafts[name];
    await moveOn(CONFIRMATIONS[card.state]).catch((error) => showTrouble(`Saved. ${error.message}`));
  }, "Not saved. Your text is still here.\n");
}

function showConflict(action, theirs) {
  const mine = (own) => () => decide(own, theirs.version);
  const choices = { "Use mine": mine(action) };
  if (action === "caption" && theirs.caption) choices["Keep both"] = mine("add");
  choices["Keep theirs"] = () => {
    delete memory.drafts[theirs.name];
    show(theirs);
  };
  const now = theirs.caption ? "Its caption is now:" : `It is now: ${STATES[theirs.state].toLowerCase()}.`;
  showTrouble(`Not saved. This photo was changed in another window or program. ${now}`, theirs.caption, choices);
}

function save() {
  if (!box.value.trim()) announce("Write a caption, or skip this photo.");
  else if (isSeen || hasTyped) decide("caption"); // nobody vouches for a photo that they have not seen
}

function skip() {
  if (UNDECIDED.includes(card.state)) decide("skipped");
  else exclusively(() => moveOn(""));
}

function back() {
  if (!memory.behind.length) return;
  exclusively(async () => {
    returnTo(await get("card", { name: memory.behind.at(-1) }));
    announce("");
  });
}

function returnTo(earlier) {
  if (memory.behind.at(-1) === earlier.name) memory.behind.pop();
  if (card && card.name !== earlier.name) memory.ahead.unshift(card.name);
  show(earlier);
}

function undo() {
  const step = memory.undo.at(-1);
  if (!step) return;
  exclusively(async () => {
    const undone = await get("card", { name: step.name });
    const answer = await post("decide", {}, { ...step, action: "restore" }).catch((error) => {
      if (error.status === 409) memory.undo.pop();
      throw error;
    });
    memory.undo.pop();
    if (memory.drafts[step.name]) memory.drafts[step.name].version = answer.card.version;
    tell("counted", answer.counts);
    returnTo(answer.card);
    if (undone.caption && !card.caption && undone.state !== "accepted") { // what was typed can still be mended
      setText(undone.caption, undone.state === "corrected" ? (card.suggestions[0] ?? "") : "");
      reflectText();
    }
    announce("Undone.");
  }, "Not undone. ");
}

// Keys and buttons

box.addEventListener("input", () => {
  hasTyped = true;
  if (!box.value) beganFrom = "";
  keepDraft();
  reflectText();
});
box.addEventListener("compositionstart", () => (hasTyped = true));

// A phone's keyboard may send no key, only the line break.
box.addEventListener("beforeinput", (event) => {
  if (["insertLineBreak", "insertParagraph"].includes(event.inputType) && !event.isComposing) {
    event.preventDefault();
    save();
  }
});

addEventListener("keydown", (event) => {
  // Safari ends a composition before it reports the key that ended it, and then only the code 229 tells.
  if (event.isComposing || event.keyCode === 229 || ($("#editor").hidden && $("#finished").hidden)) return;
  const letter = /^[ -~]$/.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
  const keys = (event.altKey ? "Alt+" : "") + (event.ctrlKey || event.metaKey ? "Control+" : "");
  const anywhere = { PageUp: back };
  const withPhoto = {
    Enter: event.target.closest("button") ? null : save,
    PageDown: skip,
    "Alt+Enter": () => decide("unusable"),
    "Alt+ArrowDown": () => cycle(1),
    "Alt+ArrowUp": () => cycle(-1),
  };
  // Once something is typed, Ctrl+Z is the text box's own.
  const isUndo = keys === "Control+" && letter === "z" && !event.shiftKey && !(hasTyped && event.target === box);
  const action = isUndo ? undo : (anywhere[keys + event.key] ?? (card && withPhoto[keys + event.key]));
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // a key that is held down must not accept a row of photos
});

const buttons = { save, skip, back, undo, unusable: () => decide("unusable"), "back-from-end": back };
for (const [id, action] of Object.entries(buttons)) $(`#${id}`).onclick = action;
