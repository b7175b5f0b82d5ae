// The header, the choice of view, and what the views tell each other.

import { $, CAPTIONED, counted, number, setText, sum } from "./common.js";
import * as editor from "./editor.js";
import * as grid from "./grid.js";
import { get, setToken, setting } from "./server.js";
import * as training from "./training.js";

const SECONDS_BETWEEN_LOOKS = 2;
const SECONDS_A_NOTICE_STAYS = 15;
const VIEWS = ["editor", "grid", "training"];

let view = "editor";
let restored = null;
let passing = { text: "", until: 0 }; // a notice

function showView(name = view) {
  view = name;
  const section = name === "editor" && editor.isFinished() ? "finished" : name;
  for (const own of document.querySelectorAll("main > *")) own.hidden = own.id !== section;
  for (const own of VIEWS) $(`#show-${own}`).ariaCurrent = own === name ? "page" : null;
  if (name === "editor") editor.focus();
  if (name === "training") $("#show-training").classList.remove("news");
}

function showCounts(counts) {
  const [all, captioned] = [sum(counts), sum(counts, CAPTIONED)];
  setText($("#done"), `${number(captioned)} of ${number(all)} captioned`);
  $("#bar").style.setProperty("--captioned", captioned / all);
  $("#bar").style.setProperty("--passed-over", sum(counts, ["skipped", "unusable"]) / all);
  $("#show-skipped").hidden = !counts.skipped;
  grid.showCounts(counts);
}

function showNotice(lasting = "") {
  const text = lasting || (Date.now() < passing.until ? passing.text : "");
  setText($("#notice"), text);
  $("#notice").hidden = !text;
}

function notify(text) {
  passing = { text, until: Date.now() + 1000 * SECONDS_A_NOTICE_STAYS };
  showNotice();
}

async function look() {
  try {
    const status = await get("status");
    if (restored !== null && status.restored > restored) {
      const photos = counted(status.restored - restored, "photo");
      notify(`Another program saved ${setting.file} without your work on ${photos}. It has been put back.`);
    }
    restored = status.restored;
    showCounts(status.counts);
    training.showStatus(status);
    showNotice(status.problem);
  } catch (error) {
    showNotice(error.message);
  }
}

addEventListener("moved", () => showView("editor"));
addEventListener("counted", ({ detail }) => showCounts(detail));
addEventListener("trouble", ({ detail }) => notify(detail));
addEventListener("chosen", ({ detail }) => editor.open(detail.name, detail.following));
addEventListener("trained", editor.dealAgain);

$("#show-editor").onclick = () => (showView("editor"), editor.dealAgain());
$("#show-grid").onclick = () => (showView("grid"), grid.load());
$("#show-skipped").onclick = () => (showView("grid"), grid.search("Skipped"));
$("#show-training").onclick = () => (showView("training"), look());
$("#gate").onsubmit = (event) => {
  event.preventDefault();
  setToken($("#token").value.replace(/[^!-~]/g, ""));
  location.reload();
};

try {
  Object.assign(setting, await get("setting"));
  Object.assign($("#language"), { textContent: setting.language.name, lang: setting.language.tag });
  $("#file").textContent = setting.file;
  $("nav").hidden = false;
  await Promise.all([editor.start(), look()]);
  setInterval(() => document.hidden || look(), 1000 * SECONDS_BETWEEN_LOOKS);
} catch (error) {
  if (error.status === 401) $("#gate").hidden = false;
  else showNotice(error.message);
}
