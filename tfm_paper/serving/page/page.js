// The reader's work, and what each action does to it.

import { fetchTranslation } from "./client.js";
import { byId, holdAlternatives, offerPairs, showAlternatives, showError, showModel, showTranslation } from "./view.js";

const PAUSE = 250; // Milliseconds without typing before a translation is asked for.
const LONG = 280; // Characters from which the type is smaller.
const MOST_CHOICES = 500;

const models = JSON.parse(document.body.dataset.models);
const source = byId("source");
const translation = byId("translation");
const LIMIT = Number(source.dataset.limit); // Characters.

// All that outlasts a reload. It belongs to the tab, and never leaves the browser.
const work = {
  text: "",
  model: "",
  undo: null, // The text that Clear or an example took away.
  answer: null, // The server's last, with the `text` and the `model` that it is for.
  selected: null, // A sentence's key.
  choices: {}, // By a sentence's key: the chosen alternative's `text`, `rank` and `version`.
  ...stored(),
};

let timer;
let request; // Aborts the request under way, whose answer a newer one would replace.
let composing = false;
let copyWanted = false;

const number = (x) => x.toLocaleString("en");
const length = () => [...source.value].length;
const model = () => models.find(({ name }) => name === work.model) ?? models[0];
const pair = () => (models.length > 1 ? { source: model().source, target: model().target } : {});
const isCurrent = () => work.answer?.text === source.value && work.answer.model === model().name;

function stored() {
  try {
    return JSON.parse(sessionStorage.getItem(location.pathname));
  } catch {
    return {}; // A browser may forbid storage.
  }
}

function store() {
  try {
    sessionStorage.setItem(location.pathname, JSON.stringify(work));
  } catch {
    // The page works without it.
  }
}

/** Returns the answer's lines, with each sentence's `key` and the `text` that stands for it. */
function chosenLines() {
  const { lines = [], model: name, version } = work.answer ?? {};
  const seen = new Map(); // A sentence can occur twice.
  return lines.map((sentences) =>
    sentences.map((sentence) => {
      seen.set(sentence.source, (seen.get(sentence.source) ?? 0) + 1);
      const key = JSON.stringify([name, sentence.source, seen.get(sentence.source)]);
      const choice = work.choices[key];
      // The texts include the spaces and tags round a sentence, which change as the reader types on.
      const same = sentence.translations.find(({ text }) => text.trim() === choice?.text.trim());
      const ranked = choice?.version === version && sentence.translations[choice.rank];
      return { ...sentence, key, text: (same || ranked || sentence.translations[0]).text };
    }),
  );
}

function draw() {
  const lines = chosenLines();
  const sentences = lines.flat();
  const selected = sentences.find(({ key }) => key === work.selected) ?? sentences[0];
  showTranslation(lines, work.answer?.joiner, selected, select);
  byId("choices").hidden = byId("copy").disabled = !selected;
  if (selected) {
    const report = `explain?${new URLSearchParams({ text: selected.source, ...pair() })}`;
    showAlternatives(selected, report, (text) => choose(selected, text));
  }
  store();
}

function select(sentence, byKeyboard) {
  work.selected = sentence.key;
  draw();
  holdAlternatives(true);
  if (byKeyboard) byId("alternatives").querySelector("[aria-pressed=true]").focus();
}

function choose(sentence, text) {
  const rank = sentence.translations.findIndex((one) => one.text === text);
  const earlier = Object.entries(work.choices).slice(-MOST_CHOICES);
  work.choices = { ...Object.fromEntries(earlier), [sentence.key]: { text, rank, version: work.answer.version } };
  draw();
}

function closeAlternatives() {
  holdAlternatives(false);
  translation.querySelector("[aria-pressed=true]")?.focus();
}

function showStatus(status, { busy = false, stale = false } = {}) {
  byId("time").textContent = status;
  translation.ariaBusy = busy;
  byId("result").classList.toggle("stale", stale);
}

function settle({ error = "", ...answer }) {
  work.answer = answer.lines ? answer : null;
  draw();
  showError(error);
  const count = translation.childElementCount;
  const sentences = count === 1 ? "1 sentence" : `${count} sentences`;
  showStatus(count ? `${sentences} in ${number(answer.milliseconds)} ms` : "");
  if (answer.version) byId("version").textContent = ` · version ${answer.version}`;
  if (copyWanted && !count) endCopy("Not copied");
  if (copyWanted && isCurrent()) copy();
}

function trouble(cause) {
  const stale = translation.childElementCount > 0 && !isCurrent();
  showError(`${cause} Trying again…`);
  showStatus(stale ? "Stale: this translates an earlier text" : "", { stale });
  if (copyWanted) endCopy("Not copied"); // Minutes later, it would overwrite something else.
}

async function translate() {
  clearTimeout(timer);
  request?.abort();
  const [text, { name }] = [source.value, model()];
  if (!text.trim()) return settle({});
  if (length() > LIMIT) return settle({ error: `The text has ${number(length())} characters, and the most is ${number(LIMIT)}.` });
  request = new AbortController();
  if (!byId("result").classList.contains("stale")) showStatus("Translating…", { busy: true });
  const answer = await fetchTranslation({ text, ...pair() }, request.signal, trouble);
  if (answer) settle({ ...answer, text, model: name });
}

function changed(pause = PAUSE) {
  work.text = source.value;
  store();
  byId("count").textContent = `${number(length())} / ${number(LIMIT)}`;
  byId("clear").disabled = byId("clear").hidden = !source.value;
  byId("undo").hidden = work.undo === null;
  document.body.classList.toggle("long", length() >= LONG);
  holdAlternatives(false);
  clearTimeout(timer);
  // While an input method composes, the box holds half-typed pinyin and not yet the text.
  if (!composing) timer = setTimeout(translate, source.value ? pause : 0);
}

/** Replaces the text in a way that can be undone. An example is not worth keeping. */
function replace(text) {
  if (source.value.trim() && !(work.undo && model().examples.includes(source.value))) work.undo = source.value;
  source.value = text;
  changed(0);
}

function undo() {
  [source.value, work.undo] = [work.undo, null];
  source.focus();
  changed(0);
}

/** Copies the translation of the text as it stands, and waits for it if need be. */
async function copy() {
  if ((copyWanted = !isCurrent())) {
    byId("copy").textContent = "Waiting…";
    return translate();
  }
  try {
    await navigator.clipboard.writeText(translation.textContent);
    endCopy("Copied");
  } catch {
    getSelection().selectAllChildren(translation); // Plain HTTP has no clipboard, but for localhost.
    endCopy("Selected");
  }
}

function endCopy(outcome) {
  copyWanted = false;
  byId("copy").textContent = outcome;
  setTimeout(() => copyWanted || (byId("copy").textContent = "Copy"), 1500);
}

source.addEventListener("input", () => {
  work.undo = null;
  changed();
});
source.addEventListener("compositionstart", () => (composing = true));
source.addEventListener("compositionend", () => {
  composing = false;
  changed();
});
source.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.isComposing) return;
  if (event.key === "Enter") translate();
  if (event.key === "z" && work.undo !== null) {
    event.preventDefault();
    undo();
  }
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target.closest("#choices, #translation")) closeAlternatives();
});
byId("alternatives").addEventListener("keydown", (event) => {
  const side = { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
  if (!side) return;
  event.preventDefault();
  event.target.closest("li")?.[side]?.firstElementChild.focus();
});
byId("close").addEventListener("click", closeAlternatives);
byId("clear").addEventListener("click", () => {
  replace("");
  source.focus();
});
byId("undo").addEventListener("click", undo);
byId("copy").addEventListener("click", copy);
byId("pair").addEventListener("change", () => {
  work.model = byId("pair").value;
  work.answer = null; // It is in another language.
  showModel(model(), replace);
  draw();
  changed(0);
});
// A report takes seconds, and Back may bring the page as it was left.
byId("explain").addEventListener("click", (event) => {
  if (!(event.ctrlKey || event.metaKey || event.shiftKey)) byId("explain").textContent = "Looking inside…";
});
addEventListener("pageshow", draw);

// A report's link names its pair. After that the reader's own choice holds, through a reload too.
const linked = new URLSearchParams(location.search);
work.model = models.find((one) => one.source === linked.get("source") && one.target === linked.get("target"))?.name ?? work.model;
history.replaceState(null, "", location.pathname);

source.value = work.text;
offerPairs(models);
showModel(model(), replace);
draw();
changed(0);
