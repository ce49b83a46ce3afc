// Shows the view that the URL's fragment names, and listens to the keys that work everywhere.

const searchBox = document.getElementById("search");
const views = {};
let shownView = null;
let lastRun = report.runs.length === 1 ? report.runs[0] : null;

function messageView(text) {
  return { element: html("p.empty", {}, text), show() {} };
}

/** Gives the name of its tab too. Only one run's view is kept. */
function viewOf(place) {
  if (place.search) return ["search", (views.search ??= new SearchView())];
  if (place.view === "monitors" && report.comparison) return ["monitors", (views.monitors ??= new MonitorsView())];
  if (place.view === "runs" || (!place.run && report.runs.length !== 1))
    return ["runs", (views.runs ??= new RunsView())];
  const run = place.run ? runsById.get(place.run) : report.runs[0];
  if (!run) return ["", messageView(`This report has no run ${place.run}.`)];
  if (run.error) return ["", messageView(`Run ${run.id} could not be read: ${run.error}`)];
  if (views.run?.run !== run) views.run = new RunView(run);
  lastRun = run;
  return ["run", views.run];
}

function showPlace() {
  const place = currentPlace();
  const [name, view] = viewOf(place);
  if (view !== shownView) fill(document.getElementById("view"), view.element);
  shownView = view;
  view.show(name === "run" ? { ...place, run: lastRun.id } : place);

  const tab = (own, target, text) => dress(link("tab", target, text), [], { "aria-current": own === name });
  const tabs = document.getElementById("tabs");
  const hadFocus = tabs.contains(document.activeElement);
  fill(
    tabs,
    tab("runs", { view: "runs" }, "Runs"),
    report.monitors.length > 0 && tab("monitors", { view: "monitors" }, "Monitors"),
    lastRun && tab("run", { run: lastRun.id }, oneLine(titleOf(lastRun), 30)),
  );
  if (hadFocus) tabs.querySelector("[aria-current=true]")?.focus();
  if (document.activeElement !== searchBox) searchBox.value = place.search ?? "";
  document.title = visible(`${name === "run" ? `${oneLine(titleOf(lastRun), 60)} · ` : ""}backtrail report`);
}

function beginSearch() {
  searchBox.focus();
  searchBox.select();
}

function pressKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isTyping = event.target.matches("input[type=search], select");
  if (event.target === searchBox && ["Enter", "ArrowDown"].includes(event.key)) shownView.step?.(1);
  else if (event.key === "Escape") event.target.blur();
  else if (isTyping) return;
  else if (event.key === "/") beginSearch();
  else if (event.key === "j" || event.key === "k") shownView.step?.(event.key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
}

function switchTheme() {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
}

searchBox.addEventListener("input", () => go({ search: searchBox.value }, "search" in currentPlace()));
document.getElementById("theme").addEventListener("click", switchTheme);
document.addEventListener("keydown", pressKey);
window.addEventListener("hashchange", showPlace);
showPlace();
