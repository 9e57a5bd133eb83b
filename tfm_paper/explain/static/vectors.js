// The vectors that flow up a stack: embeddings, positions, Add & Norm, Feed Forward, and all N layers.

/** Shows matrices with a row for each piece, side by side. Each group has its own scale of colour. */
function showMaps(id, ...groups) {
  byId(id).classList.toggle("shrunk", Object.values(groups[0])[0][0].length > 256);
  fill(id, groups.flatMap(mapsOnOneScale));
}

/** Returns a figure for each matrix. `titled` has the matrices by their titles' keys. */
function mapsOnOneScale(titled) {
  const pieces = kind().queries, limit = limitOf(...Object.values(titled));
  const height = clamp(12, Math.floor(340 / pieces.length), 22);
  const figures = Object.entries(titled).map(([title, rows]) => {
    const note = element("p", { className: "note" });
    const onPoint = (i = chosen.piece, j = chosen.column) => note.replaceChildren(describe(pieces[i], rows[i], j));
    onPoint();
    const onPick = (i, j) => choose({ piece: i, column: j });
    const map = matrix(paint(rows, signed(limit)), { rows: pieces, height, onPoint, onPick });
    return element("figure", {}, element("figcaption", {}, say(title, { head: chosen.head + 1 })), map, note);
  });
  figures.at(-1).append(legend(-limit, limit, signed(limit)));
  return figures;
}

/** Says what one number of a piece's vector is, or without a column, what the whole vector is like. */
function describe(text, vector, column) {
  if (vector[column] !== undefined) return say("map_cell", { piece: piece(text), column, value: fixed(vector[column]) });
  const mean = sum(vector) / vector.length;
  const deviation = Math.sqrt(sum(vector.map((x) => (x - mean) ** 2)) / vector.length);
  return say("map_row", { piece: piece(text), mean: fixed(mean), deviation: fixed(deviation) });
}

function showEmbeddings() {
  showMaps("embeddings", { map_embedding: kind().stack.embeddings.at() });
}

function showPositions() {
  const { stack, stackName } = kind(), embeddings = stack.embeddings.at();
  if (["sinusoidal", "learned"].includes(config.positions)) {
    const inputs = stack.inputs.at();
    const positions = inputs.map((row, i) => row.map((x, j) => x - embeddings[i][j]));
    showMaps("embedding-sum", { map_embedding: embeddings, map_position: positions, map_first_input: inputs });
    showWaves(positions, say("waves", { position: chosen.piece }));
    return;
  }
  const { bias, mask } = data.attention[stackName];
  const unmasked = (row, i) => mask.row(i).map((isSeen, j) => isSeen * row[j]);
  if (bias) showMaps("embedding-sum", { map_bias: bias.at(chosen.head).map(unmasked) });
  showWaves(embeddings.map((row, position) => row.map((_, column) => sinusoid(position, column))), say("waves_unused"));
}

function sinusoid(position, column) {
  const angle = position / 10000 ** ((column - (column % 2)) / config.d_model);
  return column % 2 ? Math.cos(angle) : Math.sin(angle);
}

/** Plots a few columns of the positions along the sentence. */
function showWaves(positions, title) {
  const columns = [...new Set([1, 2, 3, 5].map((k) => 2 * Math.floor((k * config.d_model) / 32)))];
  const most = Math.max(...columns.flatMap((j) => positions.map((row) => Math.abs(row[j])))) || 1;
  const width = Math.min(byId("waves").clientWidth, 760), end = width - 96;
  const x = (i) => 10 + ((end - 10) * i) / Math.max(positions.length - 1, 1), y = (value) => 50 - (42 * value) / most;
  const curves = columns.flatMap((j, n) => [
    shape("polyline", {
      points: positions.map((row, i) => `${x(i)},${y(row[j])}`).join(" "),
      fill: "none", stroke: css(headColour(n)), "stroke-width": 1.6,
    }),
    shape("circle", { cx: x(chosen.piece), cy: y(positions[chosen.piece][j]), r: 3.5, fill: css(headColour(n)) }),
    shape("text", { x: end + 16, y: 22 + 20 * n, fill: css(headColour(n)) }, phrase("column", { column: j })),
  ]);
  const axis = shape("line", { x1: 10, x2: end, y1: 50, y2: 50, stroke: "var(--line)" });
  byId("waves").replaceChildren(element("h3", {}, title), shape("svg", { width, height: 100, role: "img" }, axis, ...curves));
}

function showSublayers() {
  const { stack, sublayer } = kind(), { layer } = chosen, last = stack.states.shape[1] - 1;
  const result = config.norm === "pre" ? "map_sum" : "map_normalised";
  const layerInput = () => (layer ? stack.states.at(layer - 1, last) : stack.inputs.at());
  const inputOf = (k) => (k ? stack.states.at(layer, k - 1) : layerInput());
  const showSum = (id, name, k) => showMaps(
    id,
    { map_input: inputOf(k), [name]: stack.updates.at(layer, k), [result]: stack.states.at(layer, k) },
    ...(stack.normalised ? [{ map_pre_norm: stack.normalised.at(layer, k) }] : []),
  );
  showSum("attention-sum", "map_attention", sublayer);
  const networkInput = stack.normalised?.at(layer, last) ?? inputOf(last);
  showMaps("network", { map_input: networkInput }, { map_network: stack.updates.at(layer, last) });
  showSum("feed-forward-sum", "map_feed_forward", last);
}

/** Follows the chosen piece's vector through all the layers of its stack. */
function showLayers() {
  const { stack, stackName, queries } = kind(), last = stack.states.shape[1] - 1;
  const input = stack.inputs.row(chosen.piece);
  const product = (a, b) => sum(a.map((x, i) => x * b[i]));
  const row = (name, vector) => element("tr", {}, ...cells(
    "td",
    name,
    paint([vector], signed(limitOf([vector])), "strip"),
    fixed(product(vector, input) / (Math.sqrt(product(vector, vector) * product(input, input)) || 1)),
  ));
  const layers = range(depth()).map((layer) => row(
    button(layer === chosen.layer, () => choose({ layer }), say("layers_after", { layer: layer + 1 })),
    stack.states.row(layer, last, chosen.piece),
  ));
  fill("layers-note", [say("layers_intro", { stack: phrase(stackName), count: depth() }), " ", say(`layers_after_${stackName}`)]);
  fill("journey", [
    element("tr", {}, ...cells("th", "", say("layers_vector", { piece: piece(queries[chosen.piece]) }), say("layers_likeness"))),
    row(say("layers_input"), input),
    ...layers,
  ]);
}
