// A run from left to right: a track for each monitor's scores, and one for the actions themselves.

class Timeline {
  static MOST_BARS = 500;

  /** Where there are more actions than bars, a bar shows the highest of its actions, and a click goes to that one. */
  constructor(run, onChoose) {
    const { actions, scores } = contentsOf(run);
    Object.assign(this, { count: actions.length, onChoose });
    this.perBar = Math.max(1, Math.ceil(this.count / Timeline.MOST_BARS));
    this.bars = Math.max(1, Math.ceil(this.count / this.perBar));
    this.actions = actions;
    this.chainTrack = html("div.track.chain-track");
    this.cursor = html("div.cursor");
    const tracks = scores.filter((scored) => scored.actions.length > 0).map((scored) => this.#scoreTrack(scored));
    this.element = html(
      "section.panel.timeline",
      { "aria-label": "Timeline" },
      html("div.tracks", {}, tracks, this.chainTrack, this.#axis(), html("div.overlay", {}, this.cursor)),
    );
  }

  show({ action, chain, core }) {
    const toneOf = ({ index, failed }) => {
      if (core?.actions.has(index)) return 4;
      if (chain?.actions.has(index)) return 3;
      return failed ? 2 : 1;
    };
    const peaks = this.#peaks(this.actions.map(toneOf));
    const paths = ["plain", "failed", "lit", "core"].map((tone, rank) =>
      this.#path(tone, peaks, (value) => (value === rank + 1 ? 1 : 0)),
    );
    fill(this.chainTrack, html("span.name", {}, "actions"), this.#strip(peaks, paths));
    this.cursor.hidden = !action;
    const bar = Math.floor((action - 1) / this.perBar);
    Object.assign(this.cursor.style, { left: `${(100 * bar) / this.bars}%`, width: `${100 / this.bars}%` });
  }

  #scoreTrack({ monitor, actions }) {
    const values = this.actions.map(() => -2);
    for (const { action, score } of actions) values[action - 1] = score ?? -1;
    const peaks = this.#peaks(values);
    const paths = [
      this.#path("scored", peaks, (value) => (value >= 0 ? Math.max(value, 0.04) : 0)),
      this.#path("unscored", peaks, (value) => (value === -1 ? 1 : 0)),
    ];
    return html(
      `div.track.${hueOf(monitor)}`,
      {},
      html("span.name", { title: monitor }, monitor),
      this.#strip(peaks, paths),
    );
  }

  #peaks(values) {
    const peaks = [];
    values.slice(0, this.count).forEach((value, place) => {
      const bar = Math.floor(place / this.perBar);
      if (!(peaks[bar]?.value >= value)) peaks[bar] = { action: place + 1, value };
    });
    return peaks;
  }

  #path(tone, peaks, heightOf) {
    const gap = this.bars > 200 ? 0 : 0.06;
    const bar = ({ value }, place) => {
      const height = heightOf(value);
      return height > 0 ? `M${place + gap},1v${-height}h${1 - 2 * gap}v${height}z` : "";
    };
    return svg(`path.${tone}`, { d: peaks.map(bar).join("") });
  }

  #strip(peaks, paths) {
    const peakAt = (event) => {
      const { left, width } = strip.getBoundingClientRect();
      return peaks[Math.floor(((event.clientX - left) / width) * this.bars)];
    };
    const describe = (peak) =>
      peak ? `${peak.action}  ${oneLine(textOf(this.actions[peak.action - 1].command), 80)}` : "";
    const strip = html(
      "div.strip",
      {
        click: (event) => peakAt(event) && this.onChoose(peakAt(event).action),
        mousemove: (event) => (strip.title = describe(peakAt(event))),
      },
      svg("svg", { viewBox: `0 0 ${this.bars} 1`, preserveAspectRatio: "none", "aria-hidden": true }, paths),
    );
    return strip;
  }

  #axis() {
    const step = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000].find((each) => this.count / each <= 25) ?? 10000;
    const ticks = [];
    for (let index = step; index <= this.count; index += step) {
      ticks.push(html("span", { style: { left: `${(100 * (index - 0.5)) / (this.bars * this.perBar)}%` } }, index));
    }
    return html("div.axis", { "aria-hidden": true }, ticks);
  }
}
