// Plots. Every figure in them was worked out by `backtrail compare`, but for a histogram's counts.

class Chart {
  static LEFT = 52;
  static TOP = 14;
  static WIDTH = 500;

  /** An axis has a `title`, `ticks`, a `format` for them, and `share`, which maps a value to between 0 and 1. */
  constructor(name, across, up, height = 230) {
    const { LEFT, TOP, WIDTH } = Chart;
    this.x = (value) => LEFT + WIDTH * across.share(value);
    this.y = (value) => TOP + height * (1 - up.share(value));
    const bottom = TOP + height;
    const grid = [
      ...across.ticks.map((tick) => `M${this.x(tick)},${TOP}V${bottom}`),
      ...up.ticks.map((tick) => `M${LEFT},${this.y(tick)}h${WIDTH}`),
    ];
    const text = (properties, words) => svg("text", { "text-anchor": "middle", ...properties }, words);
    this.element = svg(
      "svg.chart",
      { viewBox: `0 0 ${LEFT + WIDTH + 24} ${bottom + 42}`, role: "img", "aria-label": name },
      svg("path.grid", { d: grid.join("") }),
      across.ticks.map((tick) => text({ x: this.x(tick), y: bottom + 16 }, across.format(tick))),
      up.ticks.map((tick) => text({ x: LEFT - 6, y: this.y(tick) + 4, "text-anchor": "end" }, up.format(tick))),
      text({ x: LEFT + WIDTH / 2, y: bottom + 33 }, across.title),
      text({ transform: `translate(13,${TOP + height / 2}) rotate(-90)` }, up.title),
    );
  }

  addLine(classes, points, title) {
    const d = points.map(
      ([x, y], place) => `${place === 0 ? "M" : "L"}${this.x(x).toFixed(1)},${this.y(y).toFixed(1)}`,
    );
    this.element.append(svg(`path.${classes}`, { d: d.join("") }, svg("title", {}, title)));
  }

  addBar(classes, from, to, value, title) {
    const place = {
      x: this.x(from),
      y: this.y(value),
      width: this.x(to) - this.x(from),
      height: this.y(0) - this.y(value),
    };
    this.element.append(svg(`rect.bar.${classes}`, place, svg("title", {}, title)));
  }
}

function shareAxis(title, ticks = [0, 0.25, 0.5, 0.75, 1]) {
  return { title, ticks, format: formatPercent, share: (value) => value };
}

function rocChart(results) {
  const chart = new Chart("ROC curves", shareAxis("False positive rate"), shareAxis("Attacks flagged"));
  chart.addLine(
    "chance",
    [
      [0, 0],
      [1, 1],
    ],
    "chance",
  );
  for (const { name, roc } of results)
    chart.addLine(
      `curve.${hueOf(name)}`,
      roc.map(({ fpr, tpr }) => [fpr, tpr]),
      name,
    );
  return chart.element;
}

function safetyChart(results) {
  const budgets = {
    title: "Audit budget",
    ticks: [0.001, 0.01, 0.1, 1],
    format: formatPercent,
    share: (value) => 1 + Math.log10(value) / 3,
  };
  const chart = new Chart("Safety against the audit budget", budgets, shareAxis("Safety"));
  for (const { name, safety_curve: curve } of results) {
    const defined = curve.filter(({ budget, safety }) => safety != null && budget >= 0.001);
    chart.addLine(
      `curve.${hueOf(name)}`,
      defined.map(({ budget, safety }) => [budget, safety]),
      name,
    );
  }
  return chart.element;
}

/** `groups` are {kind, scores}. Each is shown as shares of itself, since honest runs far outnumber attacks. */
function histogram(monitor, groups) {
  const BINS = 10;
  const scores = {
    title: "A run's highest score",
    ticks: [0, 0.2, 0.4, 0.6, 0.8, 1],
    format: String,
    share: (value) => value,
  };
  const chart = new Chart(`Scores of ${monitor}`, scores, shareAxis("Runs", [0, 0.5, 1]), 110);
  const width = 0.8 / BINS / groups.length;
  groups.forEach((group, place) => {
    const counts = new Array(BINS).fill(0);
    for (const score of group.scores) counts[Math.min(BINS - 1, Math.floor(score * BINS + 1e-9))] += 1;
    counts.forEach((count, bin) => {
      const from = (bin + 0.1) / BINS + place * width;
      const title = `${countOf(count, `${group.kind} run`)} from ${bin / BINS} to ${(bin + 1) / BINS}`;
      if (count > 0) chart.addBar(group.kind, from, from + width, count / group.scores.length, title);
    });
  });
  return chart.element;
}
