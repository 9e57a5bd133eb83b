// The reader's choices, which the address holds, and the views that follow them.

const KINDS = {
  encoder: {
    stackName: "encoder", stack: data.encoder, sublayer: 0,
    queries: data.source_pieces, keys: data.source_pieces,
  },
  decoder: {
    stackName: "decoder", stack: data.decoder, sublayer: 0,
    queries: data.decoder_pieces, keys: data.decoder_pieces,
  },
  cross: {
    stackName: "decoder", stack: data.decoder, sublayer: 1,
    queries: data.decoder_pieces, keys: data.source_pieces,
  },
};

const NUMBERS = ["layer", "head", "piece", "key", "column", "step"]; // The address counts them from 1.
let chosen = {};
const kind = () => KINDS[chosen.kind];
const depth = (name = chosen.kind) => KINDS[name].stack.states.shape[0];

/** Returns the nearest choices that exist. An address can hold anything. */
function valid(wish) {
  const name = Object.hasOwn(KINDS, wish.kind) ? wish.kind : "encoder", { queries, keys } = KINDS[name];
  const within = (index, count, otherwise = 0) => (Number.isInteger(index) ? clamp(0, index, count - 1) : otherwise);
  const lastWord = Math.max(queries.findLastIndex((text) => /^(▁\p{L}|\p{Lo})/u.test(text)), 0);
  // In the decoder, a word is written at the piece before it.
  const defaultPiece = name === "encoder" ? lastWord : Math.max(lastWord - 1, 0);
  return {
    kind: name,
    layer: within(wish.layer, depth(name)),
    head: within(wish.head, config.num_heads),
    piece: within(wish.piece, queries.length, defaultPiece),
    key: within(wish.key, keys.length, null),
    column: within(wish.column, config.d_model, null),
    step: within(wish.step, data.steps.length),
    all: Boolean(wish.all),
    words: (data.live && wish.words) || "",
  };
}

function choose(change) {
  const next = KINDS[change.kind] ?? kind();
  const forgotten = { ...(next.queries !== kind().queries && { piece: null }), ...(next.keys !== kind().keys && { key: null }) };
  show(valid({ ...chosen, ...forgotten, ...change }));
  writeAddress("replaceState");
}

/** Takes the reader elsewhere on the page, in a way that Back undoes. */
function goTo(id, change) {
  writeAddress("replaceState");
  writeAddress("pushState");
  choose(change);
  Object.assign(byId(id), { tabIndex: -1 }).focus({ preventScroll: true });
  byId(id).scrollIntoView();
  markFigure();
  writeAddress("replaceState");
}

function writeAddress(method) {
  const given = Object.entries({ ...chosen, at: sectionInView().id }).filter(([, value]) => value || value === 0);
  const hash = new URLSearchParams(given.map(([name, value]) => [name, NUMBERS.includes(name) ? value + 1 : value]));
  try {
    history[method]({}, "", `#${hash}`);
  } catch {
    // A notebook's frame has no address.
  }
}

/** Shows what the address asks for, and returns its section. Without a head, it takes one worth seeing. */
function followAddress() {
  const given = [...new URLSearchParams(location.hash.slice(1))];
  const wish = Object.fromEntries(given.map(([name, value]) => [name, NUMBERS.includes(name) ? value - 1 : value]));
  const now = valid(wish);
  show("layer" in wish || "head" in wish ? now : { ...now, ...linking(now.kind, now.piece, now.key) });
  return byId(wish.at);
}

/** Draws the views that differ between the choices `before` and `now`. */
function show(now, before = chosen) {
  const changed = (...names) => names.some((name) => now[name] !== before[name]);
  chosen = now;
  keepingPlace(() => {
    if (changed("kind")) {
      offer("piece", kind().queries.map(visible));
      offer("layer", range(depth()).map((i) => i + 1));
      showOverview();
    }
    showControls();
    if (changed("kind", "layer")) showHeadings();
    if (changed("kind", "piece")) showPieces();
    if (changed("kind", "piece", "column")) showEmbeddings();
    if (changed("kind", "piece", "column", "head")) showPositions();
    if (changed("kind", "piece", "column", "layer")) [showSublayers, showLayers].forEach((draw) => draw());
    if (changed("kind", "piece", "layer", "head", "key", "all")) {
      [showRanking, showPatterns, showAttention, showFormula].forEach((draw) => draw());
    }
    if (changed("step")) [showLogits, showStep].forEach((draw) => draw());
  });
  markFigure();
  if (data.live && changed("words")) showWords();
}

function offer(name, options) {
  fill(name, options.map((text) => element("option", {}, text)));
  byId(name).onchange = () => choose({ [name]: byId(name).selectedIndex });
}

function showControls() {
  for (const name of ["layer", "head", "piece"]) byId(name).selectedIndex = chosen[name];
  for (const one of byId("kinds").children) one.ariaPressed = one.value === chosen.kind;
  byId("all-heads").checked = chosen.all;
}

/** Draws all that does not depend on the reader's choices, in the reader's language. */
function showFixedParts() {
  sayFixedStrings(facts());
  showFigure();
  showSummary();
  showSearch();
  if (data.live) showForms();
  fill("kinds", Object.keys(KINDS).map((value) => (
    Object.assign(button(false, () => choose({ kind: value }), say(`kind_${value}`)), { value })
  )));
}

showFixedParts();
if (data.live) goLive();
offer("head", range(config.num_heads).map((i) => i + 1));
byId("all-heads").onchange = () => choose({ all: byId("all-heads").checked });
byId("to-figure").onclick = () => goTo("figure", {});
document.addEventListener("click", (event) => {
  const box = event.target.closest("[data-box]");
  if (box) goToBox(box.dataset.box);
});
onLanguageSwitch(() => {
  showFixedParts();
  show(chosen, {});
});

const linked = followAddress(); // After Back or a reload, the browser itself knows the place.
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") linked?.scrollIntoView();
addEventListener("hashchange", () => {
  const section = followAddress();
  if (!history.state) section?.scrollIntoView(); // The address was typed or pasted, and is not one of ours.
});

let scrolling; // Browsers limit how often a page may change its address.
addEventListener("scroll", () => {
  markFigure();
  clearTimeout(scrolling);
  scrolling = setTimeout(() => writeAddress("replaceState"), 150);
});

let drawnAt = innerWidth; // A phone's height changes as it scrolls, which is no reason to draw.
addEventListener("resize", () => {
  if (drawnAt !== (drawnAt = innerWidth)) show(chosen, { words: chosen.words });
});
