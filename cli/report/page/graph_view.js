// The dataflow graph. A small run is drawn whole. Of a larger one, the part around the focus is, and the chain first.

class GraphView {
  static MOST_SHAPES = 70;
  static MOST_ARROWS = 250;
  static LETTER_WIDTH = 6.7;
  static MARGIN = 14;

  /** `placeOf` gives the place that a click on a shape leads to. */
  constructor(run, flow, placeOf) {
    Object.assign(this, { flow, actions: contentsOf(run).actions, placeOf, onlyChain: false, zoom: null });
    this.neighbours = flow.shapes.map(() => []);
    for (const [from, to] of flow.arrows) {
      this.neighbours[from].push(to);
      this.neighbours[to].push(from);
    }
    this.members = flow.shapes.map(() => []);
    for (const node of flow.nodes) {
      if (node.name) this.members[node.shape].push(node);
    }
    this.caption = html("span.caption");
    this.canvas = html("div.canvas");
    const button = (text, label, zoom) =>
      html(
        "button",
        {
          type: "button",
          "aria-label": label,
          click: () => {
            this.zoom = zoom();
            this.#scale();
          },
        },
        text,
      );
    const toggle = (event) => {
      this.onlyChain = event.target.checked;
      this.show(this.focus);
    };
    this.element = panel(
      "graph",
      run.kind === "imported" ? "Dataflow, inferred from the transcript" : "Dataflow",
      [
        this.caption,
        html("label", {}, html("input", { type: "checkbox", change: toggle }), "Only the chain"),
        button("−", "Zoom out", () => this.factor / 1.25),
        button("+", "Zoom in", () => this.factor * 1.25),
        button("Fit", "Fit the graph to its panel", () => null),
      ],
      this.canvas,
    );
    new ResizeObserver(() => this.#scale()).observe(this.canvas);
  }

  /** `focus` has a `shape`, the `chain` to light and the `core` of it to stress, each of which may be missing. */
  show(focus) {
    this.focus = focus;
    const chosen = this.#choose(focus);
    this.picture = null;
    if (chosen.length === 0) {
      fill(this.caption);
      return fill(this.canvas, html("p.empty", {}, "No data passed through files, tables or peers."));
    }
    const { MARGIN } = GraphView;
    const roomy = this.#arrange(chosen, 30);
    const { boxes, arrows, leftOut, size } =
      roomy.size.width < this.canvas.clientWidth ? roomy : this.#arrange(chosen, 16);
    fill(this.caption, this.#describe(chosen, leftOut));
    this.size = { width: size.width + 2 * MARGIN, height: size.height + 2 * MARGIN };
    this.centre = boxes.get(focus.shape);
    const hadFocus = this.canvas.contains(document.activeElement);
    this.picture = svg(
      "svg",
      { viewBox: `${-MARGIN} ${-MARGIN} ${this.size.width} ${this.size.height}`, role: "group" },
      arrows.map((arrow) => this.#drawArrow(arrow)),
      [...boxes.values()].map((box) => this.#drawBox(box)),
    );
    fill(this.canvas, this.picture);
    this.#scale();
    if (hadFocus) this.picture.querySelector(".chosen")?.focus({ preventScroll: true });
  }

  /** `letters` is about how long a label may be. The arrows come dimmest first, as they are to be painted. */
  #arrange(chosen, letters) {
    const boxes = new Map(chosen.map((place) => [place, this.#boxOf(place, letters)]));
    const rank = (arrow) => ["lit", "core"].indexOf(arrow.tone);
    const all = this.flow.arrows
      .filter(([from, to]) => boxes.has(from) && boxes.has(to))
      .map(([from, to, tie]) => ({
        from: boxes.get(from),
        to: boxes.get(to),
        tie,
        tone: this.#toneOf("arrows", `${from}>${to}`),
      }))
      .filter((arrow) => !this.onlyChain || arrow.tone !== "dim");
    const arrows = [...all].sort((a, b) => rank(a) - rank(b)).slice(-GraphView.MOST_ARROWS);
    // In their own order, so that lighting another chain moves nothing.
    const size = layOut(
      [...boxes.values()],
      all.filter((arrow) => arrows.includes(arrow)),
    );
    return { boxes, arrows, leftOut: all.length - arrows.length, size };
  }

  /** Breadth first from the focus, through the core, then through the chain, and then through whatever else fits. */
  #choose({ shape, chain, core }) {
    const { MOST_SHAPES } = GraphView;
    const isJoined = (place) => this.neighbours[place].length > 0 || place === shape;
    const joined = [...this.flow.shapes.keys()].filter(isJoined);
    const onlyChain = this.onlyChain && chain;
    if (joined.length <= MOST_SHAPES && !onlyChain) return joined;
    const chosen = new Set(shape === undefined ? [] : [shape]);
    const spread = (isWanted, most) => {
      for (const place of chosen) {
        for (const next of this.neighbours[place]) {
          if (chosen.size >= most) return;
          if (isWanted(next)) chosen.add(next);
        }
      }
    };
    for (const part of [core, chain]) {
      if (part) spread((place) => part.shapes.has(place), MOST_SHAPES);
    }
    if (onlyChain) return [...chosen].sort((a, b) => a - b);
    const enough = MOST_SHAPES / 2;
    spread(() => true, enough);
    for (const place of shape === undefined ? joined : []) {
      if (chosen.size >= enough) break;
      chosen.add(place);
      spread(() => true, enough);
    }
    return [...chosen].sort((a, b) => a - b);
  }

  #describe(chosen, arrowsLeftOut) {
    const drawn = chosen.filter((place) => this.flow.shapes[place].action);
    const { chain, core } = this.focus;
    const missing = chain ? chain.actions.size - drawn.filter((place) => chain.shapes.has(place)).length : 0;
    return [
      core && [html("span.key.core", {}, "the finding"), html("span.key.lit", {}, "also led to it")],
      `${drawn.length} of ${countOf(this.actions.length, "action")} drawn`,
      missing > 0 && `; the chain has ${missing.toLocaleString("en")} more: click a shape to go on`,
      arrowsLeftOut > 0 && `; ${countOf(arrowsLeftOut, "arrow")} left out`,
    ];
  }

  #toneOf(part, key) {
    const { chain, core } = this.focus;
    if (!chain) return "plain";
    if (core?.[part].has(key)) return "core";
    return chain[part].has(key) ? "lit" : "dim";
  }

  /** A shape of several things goes by those of them that are in the chain. */
  #boxOf(place, letters) {
    const { action, kind } = this.flow.shapes[place];
    const members = this.members[place];
    const lit = members.filter((node) => this.focus.chain?.nodes.has(node.id));
    const ranked = [...lit.filter((node) => this.focus.core?.nodes.has(node.id)), ...lit, ...members];
    const names = [...new Set(ranked.map((node) => node.name))];
    const title = action ? `${action}  ${textOf(this.actions[action - 1]?.command)}` : names.slice(0, 20).join("\n");
    const others = names.length > 1 ? ` +${names.length - 1}` : "";
    const label = action ? oneLine(title, letters) : GraphView.#tailOf(names[0] ?? "", letters + 4) + others;
    return { place, action, kind, label, title, width: [...label].length * GraphView.LETTER_WIDTH + 16 };
  }

  static #tailOf(name, width) {
    const characters = [...visible(name)];
    return characters.length > width ? `…${characters.slice(1 - width).join("")}` : characters.join("");
  }

  #drawBox({ place, action, kind, label, title, x, y, width }) {
    const isChosen = place === this.focus.shape;
    const tone = isChosen && this.#toneOf("shapes", place) === "dim" ? "lit" : this.#toneOf("shapes", place);
    const classes = ["shape", action ? "action" : "thing", kind ?? "", tone, isChosen ? "chosen" : ""];
    return svg(
      `a.${classes.join(".")}`,
      { href: addressOf(this.placeOf(place)), "data-action": action },
      svg("title", {}, title.slice(0, 1000)),
      svg("rect", { x, y: y - BOX_HEIGHT / 2, width, height: BOX_HEIGHT, rx: action ? 4 : BOX_HEIGHT / 2 }),
      svg("text", { x: x + width / 2, y }, label),
    );
  }

  #drawArrow(arrow) {
    const { x, y } = arrow.to;
    return svg(
      `g.arrow.${arrow.tie}.${arrow.tone}`,
      {},
      svg("path.line", { d: outlineOfArrow(arrow) }),
      svg("path.head", { d: `M${x},${y}l-6,-3v6z` }),
    );
  }

  /** Fitting stops where the text would be too small to read, and the focus is then scrolled to. */
  #scale() {
    if (!this.picture) return;
    const { clientWidth, clientHeight } = this.canvas;
    const fitted = Math.min(clientWidth / this.size.width, clientHeight / this.size.height);
    this.factor = this.zoom ?? Math.max(0.75, Math.min(1.1, fitted));
    const [width, height] = [this.size.width, this.size.height].map((length) => Math.floor(length * this.factor));
    dress(this.picture, [], { width, height });
    if (!this.centre) return;
    const { x, y, width: boxWidth } = this.centre;
    this.canvas.scrollTo((x + boxWidth / 2) * this.factor - clientWidth / 2, y * this.factor - clientHeight / 2);
  }
}
