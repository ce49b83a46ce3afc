// One run: its timeline, findings, actions and graph, all of which follow one focus.

class RunView {
  constructor(run) {
    const contents = contentsOf(run);
    Object.assign(this, { run, contents, flow: new Flow(contents.graph) });
    for (const scored of contents.scores) scored.byAction = new Map(scored.actions.map((each) => [each.action, each]));
    this.timeline = new Timeline(run, (action) => go({ run: run.id, action }));
    this.graph = new GraphView(run, this.flow, (shape) => this.#placeOf(shape));
    this.list = new VirtualList(
      "Actions",
      (action) => this.#drawRow(action),
      ({ index }) => go({ run: run.id, action: index }, true),
    );
    this.filter = html(
      "select",
      { "aria-label": "Which actions to list", change: () => this.#fillList() },
      Object.keys(RunView.FILTERS).map((name) => html("option", {}, name)),
    );
    this.findings = html("div.finding-list");
    this.detailTitle = html("h2");
    this.detail = html("div.scroll", { tabindex: 0 });
    if (contents.graph.omitted) fill(this.graph.canvas, html("p.empty", {}, contents.graph.omitted));
    this.element = html(
      "div.run-view",
      {},
      RunView.#headOf(run),
      this.timeline.element,
      html(
        "div.side",
        {},
        contents.findings.length > 0 &&
          panel(
            "findings",
            "Findings",
            html(
              "span.caption",
              {},
              run.findings > contents.findings.length && `the first ${contents.findings.length} of ${run.findings}`,
            ),
            this.findings,
          ),
        panel("actions", "Actions", [html("span.caption"), this.filter], this.list.element),
      ),
      this.graph.element,
      html(
        "section.panel.detail",
        { "aria-label": "Details" },
        html("div.panel-head", {}, this.detailTitle),
        this.detail,
      ),
    );
  }

  static FILTERS = {
    all: () => true,
    "in the chain": (action, focus) => focus.chain?.actions.has(action.index),
    "that failed": (action) => action.failed,
    "that changed files": (action) => RunView.#has(action, "changes"),
    "with queries": (action) => RunView.#has(action, "queries"),
    "on the network": (action) => RunView.#has(action, "network"),
    "ruled on by the policy": (action) => RunView.#has(action, "policy"),
  };

  static #headOf(run) {
    const facts = [run.id, `${run.kind}, ${run.state}`, countOf(run.actions, "action"), formatTime(run.started)];
    return html(
      "div.run-head",
      {},
      html("h1", {}, titleOf(run)),
      html("span.note", {}, facts.filter(Boolean).join(" · ")),
      html("span.cell.grow", {}, labelChips(run.labels)),
      link(`chip.${run.gaps > 0 ? "medium" : ""}`, { run: run.id, about: "run" }, countOf(run.gaps, "gap")),
    );
  }

  static #has(action, topic) {
    return action.sections.some((section) => section.topic === topic);
  }

  show(place) {
    const focus = (this.focus = this.#focusOf(place));
    this.timeline.show(focus);
    if (!this.contents.graph.omitted) this.graph.show(focus);
    this.#fillList();
    const hadFocus = [this.findings, this.detail].find((part) => part.contains(document.activeElement));
    fill(
      this.findings,
      this.contents.findings.map((finding, number) =>
        dress(
          link(
            "finding",
            { run: this.run.id, finding: number + 1 },
            html(`span.chip.${finding.severity}`, {}, finding.severity),
            html("b", {}, finding.rule),
            html("span.caption", {}, formatIndexes(finding.actions)),
          ),
          [],
          { "aria-current": finding === focus.finding, title: finding.about },
        ),
      ),
    );
    fill(this.detailTitle, focus.words.title);
    fill(
      this.detail,
      focus.words.lead,
      !focus.finding && describeChain(this.run, place, focus),
      focus.words.body,
    ).scrollTo(0, 0);
    (hadFocus?.querySelector("[aria-current=true]") ?? hadFocus)?.focus({ preventScroll: true });
  }

  step(by) {
    this.list.moveTo(this.list.cursor + by);
  }

  /** With nothing named, the focus is on the most severe finding. */
  #focusOf(place) {
    const { run, flow, contents } = this;
    const chainOf = (ids) => {
      if (contents.graph.omitted) return null;
      return place.way === "forward" ? flow.impact(ids.map((id) => [id, 0])) : flow.why(ids.map((id) => [id, -1]));
    };
    const action = contents.actions[Number(place.action) - 1];
    if (action) {
      const chain = chainOf(flow.workOf(action.index));
      chain?.actions.add(action.index);
      chain?.shapes.add(flow.boxes.get(action.index));
      return { action: action.index, shape: flow.boxes.get(action.index), chain, words: describeAction(run, action) };
    }
    const node = flow.nodes[Number(place.node)];
    const shape = node?.shape ?? Number(place.shape);
    if (flow.shapes[shape]?.kind) {
      const members = this.graph.members[shape];
      const chosen = node ? [node] : members;
      return { shape, chain: chainOf(chosen.map(({ id }) => id)), words: describeThings(run, members, chosen) };
    }
    if (place.action)
      return { words: { title: "No such action", body: `The run has ${countOf(run.actions, "action")}.` } };
    const finding = place.about ? undefined : contents.findings[Number(place.finding ?? 1) - 1];
    return finding ? this.#focusOn(finding) : { words: describeRun(run) };
  }

  #focusOn(finding) {
    const { flow } = this;
    const core = flow.path(finding.sources, finding.sinks, finding.actions);
    const chain = flow.why(finding.sinks);
    for (const part of ["actions", "shapes"]) core[part].forEach((each) => chain[part].add(each));
    const sink = flow.nodes[finding.sinks.at(-1)?.[0]]?.shape;
    const shape = sink >= 0 ? sink : flow.boxes.get(finding.actions.at(-1));
    return { finding, shape, chain, core, words: describeFinding(this.run, finding) };
  }

  #placeOf(shape) {
    const { action } = this.flow.shapes[shape];
    return action ? { run: this.run.id, action } : { run: this.run.id, shape };
  }

  #fillList() {
    const isListed = RunView.FILTERS[this.filter.value];
    const listed = this.contents.actions.filter((action) => isListed(action, this.focus));
    this.list.show(
      listed,
      listed.findIndex((action) => action.index === this.focus.action),
    );
  }

  #drawRow({ index, command, failed, outcome }) {
    const { chain, core } = this.focus;
    const tone = core?.actions.has(index) ? "core" : chain?.actions.has(index) ? "lit" : "";
    const tracks = this.contents.scores.filter((scored) => scored.byAction.size > 0).slice(0, 3);
    return link(
      tone,
      { run: this.run.id, action: index },
      html("span.number", {}, index),
      html("code.grow", {}, oneLine(textOf(command), 120)),
      failed && html("span.failure", {}, outcome),
      tracks.map(({ monitor, byAction }) => scoreBadge(monitor, byAction.get(index)?.score)),
    );
  }
}
