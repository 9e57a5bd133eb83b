// One row of softmax(QKᵀ / √d_k) V, with every number on the way.

function showFormula() {
  const { layer, head } = chosen, { queries, keys: keyPieces } = kind(), own = attention();
  const query = own.queries.at(layer, head)[chosen.piece], mask = own.mask.at()[chosen.piece];
  const keys = own.keys.at(layer, head), values = own.values.at(layer, head);
  const weights = weightsOf(head)[chosen.piece], custom = !data.follows_formula;

  const root = Math.sqrt(config.key_dim);
  const products = keys.map((key) => sum(key.map((x, d) => x * query[d])));
  const masked = products.map((product, j) => (mask[j] ? product / root : -Infinity));
  const top = Math.max(...masked), powers = masked.map((x) => Math.exp(x - top));
  const output = values[0].map((_, d) => sum(values.map((value, j) => weights[j] * value[d])));

  const keyColour = signed(limitOf([query], keys)), valueColour = signed(limitOf(values));
  const strip = (vector, colour) => paint([vector], colour, "strip");
  const title = (name, meaning) => [name, element("small", {}, meaning)];
  const ifCustom = (content) => (custom ? [content] : []);
  const row = (className, ...contents) => element("tr", { className }, ...cells("td", ...contents));
  const gap = (count) => range(count + custom).map(() => "");

  const titles = cells(
    "th",
    "",
    title("key k", "what it offers"),
    title("q · k", "how well they match"),
    title(`÷ √${config.key_dim}`, "keeps the softmax soft"),
    title("mask", "−∞ hides a later piece"),
    ...ifCustom(title("softmax", "by the paper")),
    custom ? title("weight", "by this model") : title("softmax", "weights that sum to 100%"),
    title("value v", "what it passes on"),
  );
  const rows = keyPieces.map((text, j) => row(
    mask[j] ? "" : "masked",
    piece(text),
    strip(keys[j], keyColour),
    fixed(products[j]),
    fixed(products[j] / root),
    mask[j] ? fixed(masked[j]) : "−∞",
    ...ifCustom(percent(powers[j] / sum(powers))),
    [percent(weights[j]), bar(weights[j])],
    strip(values[j], valueColour),
  ));
  const asking = row("query", ["query q of ", piece(queries[chosen.piece])], strip(query, keyColour), ...gap(5));
  byId("worked").replaceChildren(
    element("thead", {}, asking, element("tr", {}, ...titles)),
    element("tbody", {}, ...rows),
    element("tfoot", {}, row("", ...gap(5), "Σ weight × v =", strip(output, valueColour))),
  );
  byId("custom-note").hidden = !custom;
  byId("formula-note").replaceChildren(
    `In layer ${layer + 1}, head ${head + 1}, `,
    element("b", {}, piece(queries[chosen.piece])),
    ` asks with a query of ${config.key_dim} numbers, and every piece answers with a key. The better they match, the more of that piece's value goes into the head's output. Click a piece above to choose another.`,
  );
}
