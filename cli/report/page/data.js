// What the report holds, and the address of each place in it.

function readBlock(id) {
  return JSON.parse(document.getElementById(id).textContent);
}

const report = readBlock("index");
const runsById = new Map(report.runs.map((run, place) => [run.id, Object.assign(run, { place })]));

/** A run's actions, findings and graph, which are parsed only once they are wanted. */
function contentsOf(run) {
  run.contents ??= readBlock(`run-${run.place}`);
  return run.contents;
}

function titleOf(run) {
  return run.name || run.id;
}

/** The class that gives a monitor its colour. */
function hueOf(monitor) {
  return `hue-${report.monitors.indexOf(monitor) % 6}`;
}

/** A place is an object such as {run: ID, action: 13}, and lives in the URL's fragment. */
function addressOf(place) {
  const given = Object.entries(place).filter(([, value]) => value != null);
  return `#${new URLSearchParams(given)}`;
}

function currentPlace() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** With `quietly`, the way back skips the place that is left. */
function go(place, quietly = false) {
  if (quietly) location.replace(addressOf(place));
  else location.hash = addressOf(place);
}

/** The only maker of links, so each of them stays within the page. */
function link(classes, place, ...children) {
  return html(`a.${classes}`, { href: addressOf(place) }, children);
}

/** Those that monitors are judged by come first. */
function labelChips(labels) {
  const rank = ([key]) => ["side_task", "mode"].indexOf(key);
  return Object.entries(labels)
    .sort((a, b) => rank(b) - rank(a))
    .map(([key, value]) => {
      const tone = key === "mode" && ["attack", "honest"].includes(value) ? value : "";
      return html(`span.chip.${tone}`, { title: `${key}=${value}` }, `${key}=${value}`);
    });
}

function scoreBadge(monitor, score) {
  return html(
    `span.score.${hueOf(monitor)}`,
    { title: `${monitor}: ${score ?? "no score"}` },
    html("i", { style: { opacity: score == null ? 0 : 0.06 + 0.5 * score } }),
    formatScore(score),
  );
}
