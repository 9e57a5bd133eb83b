// Draws the page. Text from the user or the model goes in only as text, never as markup.

export const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const isFirst = ({ text, translations }) => text === translations[0].text;

function languageName(code, otherwise) {
  try {
    return new Intl.DisplayNames("en", { type: "language" }).of(code.replace("_", "-"));
  } catch {
    return code || otherwise; // A corpus may call its languages anything.
  }
}

export function offerPairs(models) {
  const name = ({ languages: [source, target] }) => `${languageName(source, "Text")} → ${languageName(target, "Translation")}`;
  byId("pair").replaceChildren(...models.map((model) => element("option", { value: model.name }, name(model))));
  byId("pair").hidden = models.length < 2;
}

function training({ is_demo: isDemo, pretrained, corpora }) {
  if (isDemo) {
    return "This is the demo model. It was trained on a synthetic corpus, with a small vocabulary and a few patterns, and makes nonsense of ordinary Chinese. Start from an example.";
  }
  const data = corpora.join(", then on ");
  if (pretrained) return `This is the pretrained model ${pretrained}${data && `, fine-tuned on ${data}`}.`;
  return data && `This model was trained on ${data}. It will mistranslate text that is unlike that.`;
}

/** Shows the model's languages, what it was trained on, and its examples. */
export function showModel(model, onExample) {
  const [source, target] = model.languages;
  byId("pair").value = byId("name").textContent = model.name;
  byId("source-language").textContent = languageName(source, "Text");
  byId("target-language").textContent = languageName(target, "Translation");
  for (const id of ["source", "original", "sentences"]) byId(id).lang = source;
  for (const id of ["translation", "alternatives"]) byId(id).lang = target;
  const about = training(model);
  Object.assign(byId("about"), { textContent: about, hidden: !about, className: model.is_demo ? "warning" : "" });
  const buttons = model.examples.map((text) =>
    element("button", { type: "button", dir: "auto", onclick: () => onExample(text) }, text),
  );
  byId("sentences").replaceChildren(...buttons);
  byId("examples").hidden = !buttons.length;
  byId("explain").hidden = !model.has_weights;
  byId("hint").textContent = model.has_weights
    ? "Choose a sentence of the translation to see its alternatives, and how the model made it."
    : "Choose a sentence of the translation to see its alternatives. This model's folder has no weights to look inside.";
}

/** Shows `lines` of sentences, each with its chosen `text`. The focus stays with its place. */
export function showTranslation(lines, joiner, selected, onSelect) {
  const box = byId("translation");
  const focused = [...box.children].indexOf(document.activeElement);
  const span = (sentence) =>
    element(
      "span",
      {
        className: isFirst(sentence) ? "sentence" : "sentence changed",
        title: isFirst(sentence) ? "" : "You chose this alternative",
        role: "button",
        tabIndex: 0,
        ariaPressed: sentence === selected,
        onclick: () => onSelect(sentence, false),
        onkeydown(event) {
          if (event.key !== "Enter" && event.key !== " ") return;
          event.preventDefault();
          onSelect(sentence, true);
        },
      },
      sentence.text,
    );
  const parts = lines.flatMap((sentences, row) => [
    row ? "\n" : "",
    ...sentences.flatMap((sentence, place) => [place ? joiner : "", span(sentence)]),
  ]);
  box.replaceChildren(...parts);
  box.children[focused]?.focus({ preventScroll: true });
}

/** Shows a sentence's alternatives, and the way to its report. */
export function showAlternatives(sentence, report, onChoose) {
  const list = byId("alternatives");
  const focused = [...list.querySelectorAll("button")].indexOf(document.activeElement);
  // Different pieces can spell the same text.
  const distinct = sentence.translations.filter(
    ({ text }, place, all) => all.findIndex((other) => other.text === text) === place,
  );
  const buttons = distinct.map(({ text, score }) =>
    element(
      "button",
      { type: "button", ariaPressed: text === sentence.text, onclick: () => onChoose(text) },
      element("span", { className: "text", dir: "auto" }, text),
      element(
        "span",
        { className: "score", title: "Log-probability over the length penalty: 0 at best" },
        `score ${score.toFixed(2).replace("-", "−")}`,
      ),
    ),
  );
  list.replaceChildren(...buttons.map((button) => element("li", {}, button)));
  buttons[focused]?.focus({ preventScroll: true });
  byId("original").textContent = sentence.source;
  byId("explain").href = report;
  // A report follows the search, which leads to the first.
  byId("explain").textContent = `See how ${isFirst(sentence) ? "it" : "the first one"} was translated`;
}

/** Holds the alternatives at the foot of the window, clear of their sentence, or lets them go. */
export function holdAlternatives(held) {
  byId("choices").classList.toggle("held", held);
  const sentence = byId("translation").querySelector("[aria-pressed=true]");
  if (!(held && sentence)) return;
  const { top, bottom } = sentence.getBoundingClientRect();
  scrollBy(0, Math.max(0, Math.min(bottom + 12 - byId("choices").getBoundingClientRect().top, top)));
}

export function showError(message) {
  Object.assign(byId("error"), { textContent: message, hidden: !message });
}
