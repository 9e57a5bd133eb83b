// Three views of the attention weights: every head, lines between pieces, and a heat map.

const LINES_WIDTH = 150;
const attention = () => data.attention[chosen.kind];
const weightsOf = (head, layer = chosen.layer) => attention().weights.at(layer, head);
const rowHeight = () => clamp(12, Math.floor(520 / Math.max(kind().queries.length, kind().keys.length)), 34);

/** The square root keeps small weights visible. */
const weightColour = (head) => (weight) => tint(headColour(head), Math.sqrt(Math.abs(weight)));

function paintWeights(head, layer) {
  const mask = attention().mask.at(), colour = weightColour(head);
  return paint(weightsOf(head, layer), (weight, i, j) => (mask[i][j] || weight ? colour(weight) : tint(MASKED, 1)));
}

function showOverview() {
  const heads = range(config.num_heads), size = clamp(54, Math.floor(330 / heads.length), 110);
  const titles = heads.map((head) => element("b", { style: `color:${css(headColour(head))}` }, `Head ${head + 1}`));
  const rows = range(depth()).flatMap((layer) => [
    element("span", { className: "note", style: "writing-mode:vertical-lr;rotate:180deg" }, `Layer ${layer + 1}`),
    ...heads.map((head) => element("button", {
      title: `Layer ${layer + 1}, head ${head + 1}`,
      style: `width:${size}px;height:${size}px`,
      onclick: () => choose({ layer, head }),
    }, paintWeights(head, layer))),
  ]);
  byId("overview").classList.toggle("shrunk", Math.max(...attention().mask.shape) > size);
  byId("overview").style.gridTemplateColumns = `auto repeat(${heads.length}, ${size}px)`;
  byId("overview").replaceChildren(element("span"), ...titles, ...rows);
}

function markOverview() {
  byId("overview").querySelectorAll("button").forEach((button, i) => {
    button.setAttribute("aria-pressed", i === chosen.layer * config.num_heads + chosen.head);
  });
}

/** Shows the lines, and returns a function that narrows them to one query or one key. */
function showLines() {
  const { queries, keys } = kind(), height = rowHeight();
  const heads = byId("all-heads").checked ? range(config.num_heads) : [chosen.head];
  const weights = heads.map((head) => weightsOf(head));
  const tall = height * Math.max(queries.length, keys.length), ratio = devicePixelRatio;
  const canvas = element("canvas", {
    width: LINES_WIDTH * ratio, height: tall * ratio, style: `width:${LINES_WIDTH}px;height:${tall}px`,
  });
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);

  function focus(query, key) {
    const narrowed = query !== undefined || key !== undefined;
    pen.clearRect(0, 0, LINES_WIDTH, tall);
    heads.forEach((head, n) => weights[n].forEach((row, i) => row.forEach((weight, j) => {
      if (weight < 0.01 || (query ?? i) !== i || (key ?? j) !== j) return;
      pen.strokeStyle = css(headColour(head), narrowed ? Math.sqrt(weight) : weight);
      pen.lineWidth = narrowed ? 1 + 4 * weight : 1.6;
      pen.beginPath();
      pen.moveTo(0, (i + 0.5) * height);
      pen.lineTo(LINES_WIDTH, (j + 0.5) * height);
      pen.stroke();
    })));
    mark(left, narrowed ? query : chosen.piece);
    mark(right, key);
    shade(right, (rows, j) => rows[query]?.[j]);
    shade(left, (rows, i) => rows[i][key]);
  }

  /** Gives each piece a band for each head, as dark as its weight. */
  function shade(side, weightAt) {
    [...side.children].forEach((button, i) => {
      const bands = heads.map((head, n) => {
        const colour = css(headColour(head), 0.6 * Math.sqrt(Math.abs(weightAt(weights[n], i) ?? 0)));
        return `${colour} ${(100 * n) / heads.length}% ${(100 * (n + 1)) / heads.length}%`;
      });
      button.style.background = `linear-gradient(to right, ${bands})`;
    });
  }

  const following = (handle) => ({
    onpointerenter: handle, onfocus: handle, onpointerleave: () => focus(), onblur: () => focus(),
  });
  const left = labels(queries, "queries", { ...following((i) => focus(i)), onclick: (i) => choose({ piece: i }) });
  const right = labels(keys, "keys", following((j) => focus(undefined, j)));
  byId("lines").style.setProperty("--row", `${height}px`);
  byId("lines").replaceChildren(left, canvas, right);
  focus();
  return focus;
}

function showAttention() {
  const { queries, keys, note } = kind(), weights = weightsOf(chosen.head);
  const focus = showLines(), size = clamp(12, Math.floor(450 / Math.max(queries.length, keys.length)), 44);
  const onPoint = (i, j) => {
    focus(i);
    const strongest = weights[chosen.piece].indexOf(Math.max(...weights[chosen.piece]));
    [i, j] = [i ?? chosen.piece, j ?? strongest];
    byId("readout").replaceChildren(piece(queries[i]), " gives ", piece(keys[j]), ` ${percent(weights[i][j])}`);
  };
  onPoint();
  const canvas = paintWeights(chosen.head, chosen.layer);
  const map = matrix(canvas, { rows: queries, columns: keys, height: size, width: size, onPoint });
  map.append(legend(0, 1, weightColour(chosen.head), chosen.kind === "decoder" ? "grey is masked; weight " : "weight "));
  byId("heat").replaceChildren(map);
  byId("kind-note").textContent = note;
  markOverview();
}
