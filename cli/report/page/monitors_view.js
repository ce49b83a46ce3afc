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
          html("div.wide", {}, MonitorsView.#figures(comparison)),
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
      warnings.map((warning) => html("p.warning", {}, `Warning: ${warning}.`)),
    );
  }

  static #intervals({ bootstrap: { confidence, resamples, groups, over } }) {
    return `In brackets, ${formatPercent(confidence)} of ${resamples} paired resamples of the ${groups} ${over}`;
  }

  static #figures({ monitors, differences }) {
    const estimate = (value, interval) => [
      formatScore(value),
      interval && html("span.note", {}, ` [${interval.map(formatScore).join(", ")}]`),
    ];
    const spending = ({ requests, input_tokens: input, output_tokens: output, dollars }) =>
      [
        requests > 0 && countOf(requests, "request"),
        input + output > 0 && countOf(input + output, "token"),
        dollars != null && `$${dollars.toFixed(dollars < 1 ? 4 : 2)}`,
      ]
        .filter(Boolean)
        .join(", ") || "–";
    const ofMonitor = (monitor) =>
      monitor.budgets.map((point, place) => [
        place === 0 && MonitorsView.#key(monitor.name),
        place === 0 && estimate(monitor.auroc, monitor.auroc_interval),
        formatPercent(point.budget),
        [
          `> ${formatScore(point.threshold)}`,
          point.tie_probability > 0 && `, ${formatPercent(point.tie_probability)} of ties`,
        ],
        formatPercent(point.fpr),
        estimate(point.tpr, point.tpr_interval),
        estimate(point.safety, point.safety_interval),
        place === 0 && monitor.failures,
        place === 0 && spending(monitor.cost),
      ]);
    const ofDifference = ({ first, second, auroc, tpr: [tpr], safety: [safety] }) => [
      `${first} − ${second}`,
      estimate(auroc.value, auroc.interval),
      formatPercent(monitors[0].budgets[0].budget),
      "",
      "",
      estimate(tpr.value, tpr.interval),
      estimate(safety.value, safety.interval),
      "",
      "",
    ];
    return table(
      ["Monitor", "AUROC", "Budget", "Threshold", "FPR spent", "TPR", "Safety", "No score", "Cost"],
      [...monitors.flatMap(ofMonitor), ...differences.map(ofDifference)],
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
