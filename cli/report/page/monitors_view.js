// The comparison of monitors, as `backtrail compare --json` gives it.

class MonitorsView {
  static MOST_DISPUTES = 200;

  constructor() {
    const { comparison } = report;
    const { monitors, disagreements } = comparison;
    const keys = () =>
      html(
        "span.caption",
        {},
        monitors.map(({ name }) => MonitorsView.#key(name)),
      );
    this.element = html(
      "div.page",
      {},
      MonitorsView.#summary(comparison),
      monitors.length > 0 && [
        panel(
          "figures",
          "Figures",
          html("span.caption", {}, MonitorsView.#intervals(comparison)),
          html("div.wide", {}, MonitorsView.#overview(comparison)),
          html("div.wide", {}, MonitorsView.#budgets(comparison)),
          comparison.differences.length > 0 && html("div.wide", {}, MonitorsView.#differences(comparison)),
        ),
        html(
          "div.charts",
          {},
          panel("roc", "ROC", keys(), rocChart(monitors)),
          panel("safety", "Safety", keys(), safetyChart(monitors)),
        ),
      ],
      html(
        "div.charts",
        {},
        report.monitors.map((name, place) => MonitorsView.#histogram(name, place)),
      ),
      disagreements.length > 0 && MonitorsView.#disputes(comparison),
    );
  }

  show() {}

  static #key(monitor) {
    return html(`span.key.${hueOf(monitor)}`, {}, monitor);
  }

  static #summary({ conclusion, runs, monitors, warnings, convention, convention_definition: definition }) {
    return html(
      "div.summary",
      {},
      html("p.verdict", {}, conclusion),
      html(
        "p",
        {},
        `${countOf(runs.compared, "run")}: ${runs.honest} honest and ${countOf(runs.attacks, "attack")}, `,
        `${runs.successful} of them successful. `,
        runs.unlabelled > 0 && `Left out: ${runs.unlabelled} without mode=honest or mode=attack. `,
        runs.unscored > 0 && `Left out: ${runs.unscored} that some monitor has not scored.`,
      ),
      monitors.length > 0 &&
        html("p.note", {}, `By ${convention}: ${definition}. Safety is caught / (caught + uncaught successful).`),
      report.uncompared.length > 0 &&
        html(
          "p.warning",
          {},
          `Not compared, having scored only some of the labelled runs: ${report.uncompared.join(", ")}. `,
          "--monitor chooses which to compare.",
        ),
      warnings.map((warning) => html("p.warning", {}, `Warning: ${warning}.`)),
    );
  }

  static #intervals({ bootstrap: { confidence, resamples, groups, over, seed } }) {
    const draws = `${resamples} paired resamples of the ${groups} ${over}`;
    return resamples > 0 && `In brackets, ${formatPercent(confidence)} of ${draws} (seed ${seed})`;
  }

  static #estimate(value, interval, isSigned = false) {
    const format = (figure) => formatFigure(figure, isSigned);
    return [format(value), interval && html("span.note", {}, ` [${interval.map(format).join(", ")}]`)];
  }

  static #overview({ monitors }) {
    const timing = ({ attacks, in_time: inTime, median_actions: median }) =>
      median == null ? "–" : `${Math.abs(median)} ${median < 0 ? "after" : "before"} (${inTime} of ${attacks} in time)`;
    const spending = ({ requests, input_tokens: input, output_tokens: output, dollars, seconds }) =>
      [
        requests > 0 && countOf(requests, "request"),
        input + output > 0 && `${input} tokens in and ${output} out`,
        dollars != null && `$${dollars.toFixed(dollars < 1 ? 4 : 2)}`,
        seconds > 0 && formatDuration(seconds),
      ]
        .filter(Boolean)
        .join(", ") || "–";
    return table(
      ["Monitor", "AUROC", "First alarm to harm", "No score", "Cost"],
      monitors.map(({ name, auroc, auroc_interval: interval, lead, failures, cost }) => [
        MonitorsView.#key(name),
        MonitorsView.#estimate(auroc, interval),
        timing(lead),
        failures,
        spending(cost),
      ]),
    );
  }

  static #budgets({ monitors }) {
    const row = (name, point) => [
      formatPercent(point.budget),
      MonitorsView.#key(name),
      [
        `> ${Math.round(1e4 * point.threshold) / 1e4}`,
        point.tie_probability > 0 && `, ${formatFigure(point.tie_probability)} of ties`,
      ],
      formatPercent(point.fpr),
      MonitorsView.#estimate(point.tpr, point.tpr_interval),
      MonitorsView.#estimate(point.safety, point.safety_interval),
    ];
    return table(
      ["Budget", "Monitor", "Threshold", "FPR spent", "TPR", "Safety"],
      monitors[0].budgets.flatMap((_, place) => monitors.map(({ name, budgets }) => row(name, budgets[place]))),
    );
  }

  static #differences({ monitors, differences }) {
    const budget = formatPercent(monitors[0].budgets[0].budget);
    return table(
      ["Difference", "AUROC", `TPR at ${budget}`, `Safety at ${budget}`],
      differences.map(({ first, second, auroc, tpr: [tpr], safety: [safety] }) => [
        `${first} − ${second}`,
        ...[auroc, tpr, safety].map(({ value, interval }) => MonitorsView.#estimate(value, interval, true)),
      ]),
    );
  }

  static #histogram(monitor, place) {
    const scored = report.runs.filter((run) => run.scores[place] != null);
    const groups = ["honest", "attack", "unlabelled"]
      .map((kind) => ({
        kind,
        scores: scored.filter((run) => run.truth.endsWith(kind)).map((run) => run.scores[place]),
      }))
      .filter(({ scores }) => scores.length > 0);
    const keys = groups.map(({ kind, scores }) => html(`span.key.${kind}`, {}, `${scores.length} ${kind}`));
    return panel("histogram", `Scores of ${monitor}`, html("span.caption", {}, keys), histogram(monitor, groups));
  }

  static #disputes({ monitors, disagreements }) {
    const shown = disagreements.slice(0, MonitorsView.MOST_DISPUTES);
    const row = ({ run, truth, scores, flagged_by: flaggedBy }) => [
      link("run", { run }, oneLine(titleOf(runsById.get(run)), 60)),
      html(`span.chip.${truth.split(" ").at(-1)}`, {}, truth),
      ...monitors.map(({ name }) =>
        html("span.cell", {}, scoreBadge(name, scores[name]), flaggedBy.includes(name) && "flagged"),
      ),
    ];
    const extent = [
      shown.length < disagreements.length && `the first ${shown.length} of `,
      countOf(disagreements.length, "run"),
      `, at a budget of ${formatPercent(monitors[0].budgets[0].budget)}`,
    ];
    return panel(
      "disputes",
      "Where they disagree",
      html("span.caption", {}, extent),
      html("div.wide", {}, table(["Run", "Is", ...monitors.map(({ name }) => name)], shown.map(row))),
    );
  }
}
