// The reader's choice of attention, layer, head and piece, and the views that follow it.

const KINDS = {
  encoder: {
    name: "Encoder", stackName: "encoder", stack: data.encoder, sublayer: 0,
    queries: data.source_pieces, keys: data.source_pieces,
    note: "Each piece of the source (a row) shares out 100% of its attention over the whole source (the columns). Every head does so in its own way.",
  },
  decoder: {
    name: "Decoder, masked", stackName: "decoder", stack: data.decoder, sublayer: 0,
    queries: data.decoder_pieces, keys: data.decoder_pieces,
    note: "Each piece of the translation (a row) attends to itself and to those before it. The later ones are masked, because they have not been written yet.",
  },
  cross: {
    name: "Decoder to encoder", stackName: "decoder", stack: data.decoder, sublayer: 1,
    queries: data.decoder_pieces, keys: data.source_pieces,
    note: "Each piece of the translation (a row) consults the source (the columns). It is choosing the piece that comes next, so it often looks one word ahead of itself.",
  },
};

const chosen = {};
const kind = () => KINDS[chosen.kind];
const depth = () => kind().stack.states.shape[0];

function choose(change) {
  const newKind = change.kind && change.kind !== chosen.kind, before = kind()?.queries;
  Object.assign(chosen, change);
  if (kind().queries !== before) {
    chosen.piece = Math.max(kind().queries.length - 2, 0);
    offer("piece", kind().queries.map(visible));
  }
  if (newKind) {
    chosen.layer = Math.min(chosen.layer, depth() - 1);
    offer("layer", range(depth()).map((i) => i + 1));
    byId("repeats").textContent = `${depth()} ×`;
    showOverview();
  }
  for (const name of ["layer", "head", "piece"]) byId(name).selectedIndex = chosen[name];
  for (const button of byId("kinds").children) button.setAttribute("aria-pressed", button.value === chosen.kind);
  showAttention();
  showFormula();
  showEmbeddings();
  showSublayers();
}

function offer(name, options) {
  byId(name).replaceChildren(...options.map((text) => element("option", {}, text)));
  byId(name).onchange = () => choose({ [name]: byId(name).selectedIndex });
}

function showChips(id, pieces, ids) {
  byId(id).replaceChildren(...pieces.map((text, i) => element("span", {}, piece(text), element("small", {}, ids[i]))));
}

function showHeader() {
  Object.assign(byId("text"), { textContent: data.text, lang: config.source_lang, dir: "auto" });
  Object.assign(byId("translation"), { textContent: data.translation, lang: config.target_lang, dir: "auto" });
  byId("model").textContent = [
    `${config.depths.join(" + ")} layers`,
    `${config.num_heads} head${config.num_heads > 1 ? "s" : ""}`,
    `width ${config.d_model}`,
    `${config.vocab_size.toLocaleString("en")} pieces`,
    config.attention,
    config.is_demo && "trained on the synthetic demo corpus",
  ].filter(Boolean).join(" · ");
}

showHeader();
showChips("source-chips", data.source_pieces, data.source_ids);
showChips("decoder-chips", data.decoder_pieces, data.decoder_ids);
for (const [value, { name }] of Object.entries(KINDS)) {
  byId("kinds").append(element("button", { type: "button", value, onclick: () => choose({ kind: value }) }, name));
}
for (const button of document.querySelectorAll("nav button")) {
  button.onclick = () => byId(button.dataset.to).scrollIntoView({ behavior: "smooth" });
}
offer("head", range(config.num_heads).map((i) => i + 1));
byId("all-heads").onchange = showAttention;
choose({ kind: "encoder", layer: 0, head: 0 });
showSearch();
