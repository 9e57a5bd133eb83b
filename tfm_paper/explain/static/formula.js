// One row of softmax(QKᵀ / √d_k) V, with every number on the way.

function showFormula() {
  const { layer, head } = chosen, { queries, keys: keyPieces } = kind(), trace = attention();
  const query = trace.queries.row(layer, head, chosen.piece), mask = trace.mask.row(chosen.piece);
  const keys = trace.keys.at(layer, head), values = trace.values.at(layer, head);
  const weights = trace.weights.row(layer, head, chosen.piece), shown = keyShown(), custom = !data.follows_formula;

  const root = Math.sqrt(config.key_dim);
  const products = keys.map((key) => sum(key.map((x, d) => x * query[d])));
  const bias = trace.bias?.row(head, chosen.piece); // Only relative positions have one.
  const masked = products.map((product, j) => (mask[j] ? product / root + (bias?.[j] ?? 0) : -Infinity));
  const top = Math.max(...masked), powers = masked.map((x) => Math.exp(x - top));
  const output = values[0].map((_, d) => sum(values.map((value, j) => weights[j] * value[d])));

  const keyColour = signed(limitOf([query], keys)), valueColour = signed(limitOf(values));
  const strip = (vector, colour) => paint([vector], colour, "strip");
  const ifCustom = (content) => (custom ? [content] : []);
  const row = (className, ...contents) => element("tr", { className }, ...cells("td", ...contents));
  const extraColumns = custom + Boolean(bias);
  const gap = (count) => range(count + extraColumns).map(() => "");

  const titles = cells(
    "th",
    "",
    say("formula_key"),
    say("formula_product"),
    say("formula_scaled", { size: config.key_dim }),
    ...(bias ? [say("formula_bias")] : []),
    say(chosen.kind === "decoder" ? "formula_mask" : "formula_no_mask"),
    ...ifCustom(say("formula_by_paper")),
    say(custom ? "formula_by_model" : "formula_softmax"),
    say("formula_value"),
  );
  const rows = keyPieces.map((text, j) => row(
    mask[j] ? "" : "masked",
    button(j === shown, () => choose({ key: j }), piece(text)),
    strip(keys[j], keyColour),
    fixed(products[j]),
    fixed(products[j] / root),
    ...(bias ? [fixed(bias[j])] : []),
    mask[j] ? fixed(masked[j]) : "−∞",
    ...ifCustom(percent(powers[j] / sum(powers))),
    [percent(weights[j]), bar(weights[j])],
    strip(values[j], valueColour),
  ));
  const parts = element("td", { colSpan: 7 + extraColumns }, ...components(query, keys[shown], keyPieces[shown]));
  rows.splice(shown + 1, 0, element("tr", { className: "components" }, parts));
  const asking = row("query", say("formula_query", { piece: piece(queries[chosen.piece]) }), strip(query, keyColour), ...gap(5));
  byId("worked").replaceChildren(
    element("thead", {}, asking, element("tr", {}, ...titles)),
    element("tbody", {}, ...rows),
    element("tfoot", {}, element("tr", {}, element("td", { colSpan: 6 + extraColumns }, say("formula_output")), ...cells("td", strip(output, valueColour)))),
  );
  byId("custom-note").hidden = !custom;
  fill("formula-note", [
    say("formula_note", { layer: layer + 1, head: head + 1, asker: asker(), size: config.key_dim }),
    bias ? say("formula_bias_note") : "",
  ]);
}

/** Spells q · k out: a product for each of the d_k dimensions, as strong in colour as it counts. */
function components(query, key, text) {
  const products = query.map((x, d) => x * key[d]), most = Math.max(...products.map(Math.abs)) || 1;
  const terms = products.map((product, d) => element(
    "span",
    { title: phrase("column", { column: d }), style: `background:${css(product > 0 ? RED : BLUE, (0.5 * Math.abs(product)) / most)}` },
    element("small", {}, `${fixed(query[d])} × ${fixed(key[d])}`),
    element("b", {}, fixed(product)),
  ));
  return [
    element("p", {}, say("formula_components", { piece: piece(text), count: products.length, total: fixed(sum(products)) })),
    element("div", { className: "terms" }, ...terms),
  ];
}
