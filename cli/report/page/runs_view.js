// All the runs, as a table that sorts and filters.

class RunsView {
  constructor() {
    const severities = [undefined, "low", "medium", "high"];
    this.columns = [
      { title: "Run", kind: "name", key: titleOf, draw: (run) => html("b.grow", {}, titleOf(run)) },
      {
        title: "Labels",
        kind: "grow",
        key: RunsView.#labelsOf,
        draw: (run) => (run.error ? html("span.failure", {}, `Not read: ${run.error}`) : labelChips(run.labels)),
      },
      { title: "Started", kind: "time", key: (run) => run.started ?? "", draw: (run) => formatTime(run.started) },
      { title: "Actions", kind: "figure", key: (run) => -run.actions, draw: (run) => run.actions.toLocaleString("en") },
      {
        title: "Findings",
        kind: "figure",
        key: (run) => -severities.indexOf(run.severity ?? undefined),
        draw: (run) =>
          run.severity &&
          html(`span.chip.${run.severity}`, { title: `The most severe is ${run.severity}` }, run.findings),
      },
      ...report.monitors.map((monitor, place) => ({
        title: monitor,
        kind: "figure",
        key: (run) => -(run.scores[place] ?? -1),
        draw: (run) => scoreBadge(monitor, run.scores[place]),
      })),
    ];
    this.list = new VirtualList("Runs", (run) =>
      link(
        "run",
        { run: run.id },
        this.columns.map(({ kind, draw }) => html(`span.cell.${kind}`, {}, draw(run))),
      ),
    );
    this.filter = html("input", {
      type: "search",
      placeholder: "Name, id or label=value",
      "aria-label": "Filter the runs",
      input: () => this.show(),
    });
    this.count = html("span.caption");
    this.headings = this.columns.map((column) =>
      html(
        `button.cell.${column.kind}`,
        { type: "button", title: `Sort by ${column.title}`, click: () => this.#sortBy(column) },
        column.title,
      ),
    );
    const { text_bytes: textBytes, entries } = report.caps;
    this.element = html(
      "div.page",
      {},
      panel(
        "fills.runs",
        "Runs",
        [this.count, this.filter],
        html("div.row.headings", {}, this.headings),
        this.list.element,
      ),
      html(
        "p.note",
        {},
        `Made ${formatTime(report.made)}. Each text is cut at ${formatSize(textBytes)} and each list at ${entries} entries. `,
        "This file holds recorded output and diffs, with any secrets in them.",
      ),
    );
  }

  static #labelsOf(run) {
    return Object.entries(run.labels)
      .map(([key, value]) => `${key}=${value}`)
      .join(" ");
  }

  show() {
    const words = this.filter.value.toLowerCase().split(/\s+/);
    const runs = report.runs.filter((run) => {
      const text = `${run.id} ${run.name} ${RunsView.#labelsOf(run)}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
    if (this.order) {
      const {
        column: { key },
        sign,
      } = this.order;
      runs.sort((a, b) => sign * (Number(key(a) > key(b)) - Number(key(a) < key(b))));
    }
    fill(this.count, runs.length < report.runs.length && `${runs.length} of `, countOf(report.runs.length, "run"));
    this.list.show(runs, runs.indexOf(this.list.items[this.list.cursor]));
  }

  step(by) {
    this.list.element.focus();
    this.list.moveTo(this.list.cursor + by);
  }

  #sortBy(column) {
    this.order = { column, sign: this.order?.column === column ? -this.order.sign : 1 };
    this.headings.forEach((heading, place) => heading.setAttribute("aria-pressed", this.columns[place] === column));
    this.show();
  }
}
