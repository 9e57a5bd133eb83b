// The top of the page: the sentence, what the reader must know of it, and its way in short.

const warn = (...children) => byId("warnings").append(element("p", { className: "warning" }, ...children));

function showSummary() {
  document.title = `${data.text} · Inside the Transformer`;
  Object.assign(byId("text"), { textContent: data.text, lang: config.source_lang, dir: "auto" });
  Object.assign(byId("translation"), { textContent: data.translation, lang: config.target_lang, dir: "auto" });
  byId("model").textContent = [
    `${config.depths.join(" + ")} layers`,
    counted(config.num_heads, "head"),
    `width ${config.d_model}`,
    counted(config.vocab_size, "piece"),
    config.attention,
    config.is_demo && "trained on the synthetic demo corpus, and makes nonsense of other sentences",
  ].filter(Boolean).join(" · ");

  if (data.source_pieces.some((text) => /^<(0x..|unk)>$/.test(text))) {
    warn("Some characters of this sentence have no piece in the vocabulary, so the model has seldom or never met them.");
  }
  if (data.source_pieces[0] === "<task>") {
    warn("T5 can do several tasks. The pieces marked <task> come before every sentence, and tell it to translate.");
  }
  const [read, typed] = [data.source_pieces.slice(0, -1).join(""), data.text].map((text) => text.replace(/[▁\s]/g, ""));
  if (config.recase && read !== typed && read.toLowerCase() === typed.toLowerCase()) {
    warn("The words get their usual case before the model reads them, since it knows them best that way.");
  }
  if (data.loops_banned) {
    warn("The first search repeated itself, or wrote a letter that the vocabulary lacks. This is the second, which drops any piece that would do so, however likely it is.");
  }
  if (BEST.length === data.length_limit) warn(`The model did not end this translation. It was cut at the length limit of ${data.length_limit} pieces.`);

  const facts = {
    pieces: counted(data.source_pieces.length, "piece"),
    width: config.d_model,
    encoder: counted(config.depths[0], "layer"),
    decoder: counted(config.depths[1], "layer"),
    heads: counted(config.num_heads, "head"),
    written: counted(BEST.length, "piece"),
  };
  for (const one of document.querySelectorAll("[data-fact]")) one.textContent = facts[one.dataset.fact];
  const step = range(BEST.length).reduce((a, b) => (takenAt(b).probability < takenAt(a).probability ? b : a));
  const rival = beamAt(step).candidates.find((candidate) => candidate !== takenAt(step));
  const withShare = (candidate) => [element("code", {}, piece(candidate.piece)), ` at ${percent(candidate.probability)}`];
  fill("doubt", [...withShare(takenAt(step)), ...(rival ? [", against ", ...withShare(rival)] : [])]);
  byId("to-doubt").onclick = () => goTo("stepper", { step });
}
