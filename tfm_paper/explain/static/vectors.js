// The vectors that flow up a stack: embeddings, positions, Add & Norm and feed-forward.

const POSITION_NOTES = {
  sinusoidal: "So a pattern of sines and cosines is added, which is different at each position: fast waves on the left, slow ones on the right.",
  learned: "So a row for each position is added. This model learnt those rows, in place of the paper's sines and cosines.",
  relative: "This model adds nothing here. It adds a learnt bias to self-attention's scores instead, for each distance between two pieces, as T5 does. The formula below shows it.",
  none: "This model was trained with nothing to mark the positions, so its encoder cannot tell one order from another.",
};
const NORM_NOTES = {
  post: "Each row of the sum is then shifted to mean 0 and scaled to deviation 1, before a learnt gain and bias.",
  pre: "This model normalises what goes into each sub-layer (--norm=pre), where the paper normalises the sum.",
};
const RMS_NOTES = {
  post: "Each row of the sum is then divided by its root mean square, before a learnt gain. The paper also subtracts the mean.",
  pre: `${NORM_NOTES.pre} It only divides each row by its root mean square, and subtracts no mean.`,
};

/** Shows matrices `[pieces, d_model]` side by side, on one scale of colour. */
function showMaps(id, titled) {
  const pieces = kind().queries, limit = limitOf(...Object.values(titled));
  const height = clamp(12, Math.floor(340 / pieces.length), 22);
  const figures = Object.entries(titled).map(([title, rows]) => {
    const row = rows[chosen.piece], mean = sum(row) / row.length;
    const deviation = Math.sqrt(sum(row.map((x) => (x - mean) ** 2)) / row.length);
    const note = element("p", { className: "note" });
    const onPoint = (i = chosen.piece, j) => note.replaceChildren(
      piece(pieces[i]),
      j === undefined ? `: mean ${fixed(mean)}, deviation ${fixed(deviation)}` : `, column ${j}: ${fixed(rows[i][j])}`,
    );
    onPoint();
    const map = matrix(paint(rows, signed(limit)), { rows: pieces, height, onPoint });
    return element("figure", {}, element("figcaption", {}, title), map, note);
  });
  figures.at(-1).append(legend(-limit, limit, signed(limit)));
  byId(id).classList.toggle("shrunk", config.d_model > 256);
  byId(id).replaceChildren(...figures);
}

function showEmbeddings() {
  const stack = kind().stack, embeddings = stack.embeddings.at(), inputs = stack.inputs.at();
  const positions = inputs.map((row, i) => row.map((x, j) => x - embeddings[i][j]));
  showMaps("embedding-sum", { Embedding: embeddings, "+ Position": positions, "= The first layer's input": inputs });
  byId("positions-note").textContent = POSITION_NOTES[config.positions];
  if (["sinusoidal", "learned"].includes(config.positions)) showWaves(positions);
}

/** Plots a few columns of the positions along the sentence. */
function showWaves(positions) {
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
    shape("text", { x: end + 16, y: 22 + 20 * n, fill: css(headColour(n)) }, `column ${j}`),
  ]);
  const axis = shape("line", { x1: 10, x2: end, y1: 50, y2: 50, stroke: "var(--line)" });
  byId("waves").replaceChildren(
    element("h3", {}, `Some columns of the positions, along the sentence. The dots are position ${chosen.piece}.`),
    shape("svg", { width, height: 100, role: "img" }, axis, ...curves),
  );
}

function showSublayers() {
  const { stack, sublayer } = kind(), { layer } = chosen, last = stack.states.shape[1] - 1;
  const result = config.norm === "pre" ? "= Their sum" : "= Their sum, normalised";
  const before = (k) => (k ? stack.states.at(layer, k - 1) : layer ? stack.states.at(layer - 1, last) : stack.inputs.at());
  const show = (id, name, k) => showMaps(id, {
    [`What came in (${kind().stackName} layer ${layer + 1})`]: before(k),
    [`+ ${name}`]: stack.updates.at(layer, k),
    [result]: stack.states.at(layer, k),
  });
  show("attention-sum", "Attention's output", sublayer);
  show("feed-forward-sum", "The network's output", last);
  byId("norm-note").textContent = config.norm_kind === "rms" ? RMS_NOTES[config.norm] : NORM_NOTES[config.norm];
  byId("width-note").textContent = `Here a row goes from ${config.d_model} numbers to ${config.d_ff} and back.`;
  if (config.feed_forward) byId("width-note").textContent = `This model has a network of its own, ${config.feed_forward}.`;
  else if (config.activation !== "relu") byId("width-note").append(` This model has ${config.activation} in place of max(0, ·).`);
}
