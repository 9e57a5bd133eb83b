// Text from the user or the model goes into the page only as textContent, never as markup.

const PAUSE = 250; // Milliseconds without typing before a translation is asked for.
const LONG = 280; // Characters from which the type is smaller.

const byId = (id) => document.getElementById(id);
const source = byId("source");
const translation = byId("translation");

let timer;
let request; // Aborts the request under way, whose answer a newer one would replace.
let composing = false;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function nameLanguage(label, code) {
  try {
    label.textContent = new Intl.DisplayNames("en", { type: "language" }).of(code.replace("_", "-"));
  } catch {
    label.textContent = code || label.textContent; // A corpus may call its languages anything.
  }
}

function press(button, group) {
  for (const other of group) other.ariaPressed = other === button;
}

function showAlternatives(span, sentence) {
  // Different pieces can spell the same text.
  const distinct = sentence.translations.filter(
    ({ text }, place, all) => all.findIndex((other) => other.text === text) === place,
  );
  const buttons = distinct.map(({ text, score }) =>
    element(
      "button",
      {
        type: "button",
        ariaPressed: text === span.textContent,
        onclick() {
          span.textContent = text;
          press(this, buttons);
        },
      },
      element("span", { className: "text", dir: "auto" }, text),
      element("span", { className: "score" }, score.toFixed(2).replace("-", "−")),
    ),
  );
  byId("alternatives").replaceChildren(...buttons.map((button) => element("li", {}, button)));
  byId("original").textContent = sentence.source;
  press(span, translation.children);
}

function sentenceSpan(sentence) {
  const span = element(
    "span",
    { className: "sentence", role: "button", tabIndex: 0 },
    sentence.translations[0].text,
  );
  span.onclick = () => showAlternatives(span, sentence);
  span.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    span.click();
    byId("alternatives").querySelector("[aria-pressed=true]").focus();
  };
  return span;
}

function show({ lines = [], joiner, version, milliseconds, error = "" }) {
  translation.replaceChildren();
  lines.forEach((sentences, row) => {
    if (row) translation.append("\n");
    sentences.forEach((sentence, place) => {
      translation.append(place ? joiner : "", sentenceSpan(sentence));
    });
  });
  translation.firstElementChild?.click();
  translation.ariaBusy = false;

  const count = translation.childElementCount;
  const sentences = count === 1 ? "1 sentence" : `${count} sentences`;
  byId("time").textContent = count ? `${sentences} in ${milliseconds.toLocaleString("en")} ms` : "";
  byId("choices").hidden = byId("copy").disabled = !count;
  byId("hint").hidden = count < 2;
  byId("error").textContent = error;
  byId("error").hidden = !error;
  if (version) byId("version").textContent = ` · version ${version}`;
}

async function translate() {
  clearTimeout(timer);
  request?.abort();
  if (!source.value.trim()) return show({});
  const { signal } = (request = new AbortController());
  translation.ariaBusy = true;
  byId("time").textContent = "Translating…";
  try {
    const body = JSON.stringify({ text: source.value });
    const response = await fetch("translate", { method: "POST", body, signal });
    show(await response.json());
  } catch {
    if (!signal.aborted) show({ error: "The server does not answer. Ctrl+Enter tries again." });
  }
}

function changed() {
  const [length, limit] = [[...source.value].length, Number(source.dataset.limit)];
  byId("count").textContent = `${length.toLocaleString("en")} / ${limit.toLocaleString("en")}`;
  byId("clear").disabled = !length;
  document.body.classList.toggle("long", length >= LONG);
  clearTimeout(timer);
  // While an input method composes, the box holds half-typed pinyin and not yet the text.
  if (!composing) timer = setTimeout(translate, length ? PAUSE : 0);
}

function clear() {
  source.value = "";
  source.focus();
  changed();
}

async function copy() {
  try {
    await navigator.clipboard.writeText(translation.textContent);
    byId("copy").textContent = "Copied";
    setTimeout(() => (byId("copy").textContent = "Copy"), 1500);
  } catch {
    getSelection().selectAllChildren(translation); // Plain HTTP has no clipboard, but for localhost.
  }
}

source.addEventListener("input", changed);
source.addEventListener("compositionstart", () => (composing = true));
source.addEventListener("compositionend", () => {
  composing = false;
  changed();
});
source.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing) translate();
});
byId("alternatives").addEventListener("keydown", (event) => {
  if (event.key === "Escape") translation.querySelector("[aria-pressed=true]").focus();
});
byId("clear").addEventListener("click", clear);
byId("copy").addEventListener("click", copy);

nameLanguage(byId("source-language"), source.lang);
nameLanguage(byId("target-language"), translation.lang);
changed();
