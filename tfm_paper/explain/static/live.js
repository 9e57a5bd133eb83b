// What only a served page can do: take another sentence, and look up any word or sum of words.

const pair = () => Object.fromEntries(["source", "target"].map((side) => [side, data.live[side]]).filter(([, tag]) => tag));
const address = (fields) => `explain?${new URLSearchParams({ ...fields, ...pair() })}`;
let lookup; // Aborts the request under way, whose answer a newer one would replace.

function goLive() {
  for (const one of document.querySelectorAll(".live")) one.hidden = false;
  byId("home").search = new URLSearchParams(pair());
  const form = byId("sentence"), submit = form.querySelector("button");
  form.append(...Object.entries(pair()).map(([name, value]) => element("input", { type: "hidden", name, value })));
  form.onsubmit = () => void (submit.textContent = "Working…");
  // Back can bring the page as it was left: busy, and with the next sentence typed in.
  addEventListener("pageshow", () => {
    form.elements.text.value = "";
    submit.textContent = "Explain";
  });
  if (config.is_demo) byId("words").placeholder = "北京 - 中国 + 法国";
  byId("analogy").onsubmit = (event) => {
    event.preventDefault();
    const words = byId("words").value.trim() || (config.is_demo ? byId("words").placeholder : "");
    if (words === chosen.words) showWords(); // The last try may have failed.
    else choose({ words });
  };
  compareWithTranslator().catch(() => {}); // The report stands without it.
}

async function showWords() {
  lookup?.abort();
  const { words } = chosen, { signal } = (lookup = new AbortController());
  const show = (note, found = []) => {
    byId("words-note").textContent = note;
    fill("nearest", found.map(({ piece: text, cosine }) => neighbour(text, cosine)));
  };
  byId("words").value = words;
  show(words && "Working…");
  if (!words) return;
  try {
    const response = await fetch(address({ words }), { signal });
    const { error, neighbours, warnings } = await response.json();
    show(error ?? [`Nearest to ${words}:`, ...warnings].join(" "), neighbours);
  } catch {
    if (!signal.aborted) show("The server does not answer. Try again.");
  }
}

/** The translator does more than run the model, so say where it ends up elsewhere, and why. */
async function compareWithTranslator() {
  const { step, served_step: served } = data.live, otherWeights = (served ?? step) !== step;
  if (otherWeights) warn(`These are the run's weights of step ${step}. The translator has those of step ${served}, until the run is exported again.`);
  if (!data.live.may_differ) return;
  const response = await fetch("translate", { method: "POST", body: JSON.stringify({ text: data.text, ...pair() }) });
  const sentences = (await response.json()).lines.flat(), best = sentences[0].translations[0].text;
  if (sentences.length > 1) {
    const links = sentences.flatMap(({ source }) => [" ", element("a", { href: address({ text: source }), dir: "auto" }, source)]);
    warn("Here the model reads the whole text at once. The translator gives it one sentence at a time:", ...links);
  } else if (best !== data.translation && !otherWeights) {
    warn(
      "The translator answers ", element("q", {}, element("bdi", {}, best)),
      ". It keeps tags, links, numbers and the glossary's terms whole, and asks the model again if one is lost. This page shows the model alone.",
    );
  }
}
