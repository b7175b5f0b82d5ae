// Train again: its button, its progress, and the new score beside the old.

import { $, CAPTIONED, counted, element, number, setText, speak, sum, tell } from "./common.js";
import { post, setting } from "./server.js";

const FEWEST_CAPTIONS = 8; // to set some aside for a score

let lastPhase = null;
let choosing = 0; // requests that still load a model

export function showStatus({ counts, has_model: hasModel, chosen_model: chosen, training }) {
  const { phase, result } = training;
  const captions = sum(counts, CAPTIONED);
  const isRunning = phase === "running";
  const lacking = FEWEST_CAPTIONS - captions;
  const intros = {
    running: "You can go on writing. New captions count the next time.",
    done: chosen === "old" ? "The old model goes on making the suggestions." : "The new model makes the suggestions from now on.",
    stopped: "Training was stopped. Your captions are safe.",
    failed: "Training did not finish. Your captions are safe.",
  };
  const invitation =
    lacking > 0
      ? `Write ${counted(lacking, "more caption")} first. A useful model takes a few hundred.`
      : `A model can learn from your ${counted(captions, "caption")}. It takes a while, and you can go on writing.`;
  setText($("#training-intro"), intros[phase] ?? invitation);
  setText($("#train"), hasModel ? "Train again" : "Train a first model");
  setText($("#show-training"), isRunning ? `Training ${Math.floor(100 * training.share)}%` : "Model");
  const hadFocus = [$("#train"), $("#stop")].includes(document.activeElement);
  Object.assign($("#train"), { hidden: isRunning, disabled: lacking > 0 });
  $("#stop").hidden = $("#running").hidden = !isRunning;
  if (hadFocus) $(isRunning ? "#stop" : "#train").focus();
  $("#failure").hidden = phase !== "failed";
  $("#outcome").hidden = !result;
  $("#choice").hidden = !chosen;
  if (chosen && !choosing) $(`#choice [value=${chosen}]`).checked = true;
  if (phase === "failed") setText($("#failure"), training.detail);
  if (isRunning) showProgress(training);
  if (result) showResult(result);
  if (lastPhase === "running" && !isRunning) {
    speak(intros[phase]);
    $("#show-training").classList.toggle("news", $("#training").hidden);
    tell("trained");
  }
  lastPhase = phase;
}

function showProgress({ share, step, detail, seconds }) {
  $("#running progress").value = share;
  const item = (name, at) => element("li", { className: at < step ? "past" : "", ariaCurrent: at === step ? "step" : null }, name);
  $("#steps").replaceChildren(...setting.steps.map(item));
  setText($("#detail"), [seconds >= 60 && `${counted(Math.floor(seconds / 60), "minute")} so far`, detail].filter(Boolean).join(" · "));
}

function showResult(result) {
  for (const age of ["old", "new"]) {
    $(`#${age}-score`).parentElement.hidden = result[age] === null;
    setText($(`#${age}-score`), result[age]?.toFixed(1) ?? "");
  }
  setText($("#reading"), result.reading);
  const photos = counted(result.photos, "photo");
  const [same, unseen] = result.old === null ? ["", "that the model never trained on"] : ["the same ", "that neither model trained on"];
  const doubt = "that were set aside. An earlier model does not record its photos: if it trained on these, scores are too high";
  const basis = `on ${same}${photos} ${result.surely_unseen ? unseen : doubt}`;
  const began = result.began_from_machine;
  const bias = began && result.old !== null ? ` Suggestions shaped the captions of ${number(began)}, which favours the model that made them.` : "";
  setText($("#basis"), result.photos ? `Higher is better. The score is CIDEr, ${basis}.${bias}` : "");
}

$("#choice").onchange = async ({ target }) => {
  choosing++;
  const status = await post("model", { age: target.value }).catch((error) => tell("trouble", error.message));
  choosing--;
  if (status) showStatus(status);
  tell("trained");
};

for (const [id, route] of [["#train", "train"], ["#stop", "train/stop"]]) {
  $(id).onclick = () => post(route).then(showStatus, (error) => tell("trouble", error.message));
}
