// The actions of all runs that hold a text, whatever its case.

class SearchView {
  static CONTEXT = 40;

  constructor() {
    this.count = html("span.caption", { role: "status" });
    this.list = new VirtualList("Matches", (match) => SearchView.#drawRow(match));
    this.element = html(
      "div.page",
      {},
      panel("fills", "Search", this.count, this.list.element),
      html(
        "p.note",
        {},
        "This looks through what the report holds, in which long texts are cut short. ",
        html("code", {}, `${report.program} search TEXT`),
        " looks through the store.",
      ),
    );
  }

  show({ search }) {
    const pattern = new RegExp(search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    const matches = report.runs
      .filter((run) => !run.error)
      .flatMap((run) =>
        contentsOf(run).actions.flatMap((action) => {
          for (const [where, text] of SearchView.#textsOf(action)) {
            const found = pattern.exec(text);
            if (found) return [{ run, action, where, text, start: found.index, end: found.index + found[0].length }];
          }
          return [];
        }),
      );
    fill(
      this.count,
      `${countOf(matches.length, "action")} in ${countOf(new Set(matches.map(({ run }) => run)).size, "run")}`,
    );
    this.list.element.scrollTop = 0;
    this.list.show(matches);
  }

  step(by) {
    this.list.element.focus();
    this.list.moveTo(this.list.cursor + by);
  }

  static *#textsOf(action) {
    yield ["Command", textOf(action.command)];
    for (const { title, entries } of action.sections) {
      for (const { line, body } of entries)
        yield* [
          [title, textOf(line)],
          [title, textOf(body)],
        ];
    }
  }

  static #drawRow({ run, action, where, text, start, end }) {
    const from = Math.max(0, start - SearchView.CONTEXT);
    const flat = (part) => part.replace(/\s+/g, " ");
    return link(
      "match",
      { run: run.id, action: action.index },
      html("span.cell.name", {}, html("b.grow", {}, titleOf(run))),
      html("span.number", {}, action.index),
      html("span.cell.time", {}, where),
      html(
        "code.grow",
        {},
        from > 0 && "…",
        flat(text.slice(from, start)),
        html("mark", {}, flat(text.slice(start, end))),
        flat(text.slice(end, end + 4 * SearchView.CONTEXT)),
      ),
    );
  }
}
