// What is said of the thing in focus: an action, a finding, or something that data passed through.

/** Long texts say how much of them is missing, and which command has the rest. */
function excerptBlock(excerpt, command, draw = (text) => text) {
  if (excerpt == null) return null;
  return [
    textOf(excerpt) !== "" && html("pre", {}, draw(textOf(excerpt))),
    excerpt.size &&
      html("p.note", {}, `Cut short, of ${formatSize(excerpt.size)}. For all of it: `, html("code", {}, command)),
  ];
}

function diffLines(text) {
  const tones = { "+": "added", "-": "removed", "@": "hunk" };
  return text
    .replace(/\n$/, "")
    .split("\n")
    .map((line) => html(`span.line.${tones[line[0]] ?? ""}`, {}, line));
}

function describeSection(run, action, { topic, title, entries, more }) {
  const place = `${run.id} ${action.index}`;
  const command = `${report.program} ${topic === "changes" ? `diff ${place}` : `show ${place} --all`}`;
  const describeEntry = ({ label, line, note, body }) =>
    html(
      "div.entry",
      {},
      (label || line || note) &&
        html(
          "div.entry-line",
          {},
          label && html("span.label", { "data-label": label }, label),
          line && html("code", {}, textOf(line), line.size && "…"),
          note && html("span.note", {}, note),
        ),
      excerptBlock(body, command, topic === "changes" ? diffLines : undefined),
    );
  return [
    html("h3", {}, title),
    entries.map(describeEntry),
    more && html("p.note", {}, `And ${more.toLocaleString("en")} more: `, html("code", {}, command)),
  ];
}

function describeVerdict(run, monitor, { score, reason, cited }) {
  return html(
    "div.entry-line",
    {},
    scoreBadge(monitor, score),
    html("b", {}, monitor),
    html("span.reason", {}, textOf(reason)),
    cited?.length > 0 && html("span.note", {}, "cites ", actionLinks(run, cited)),
  );
}

function actionLinks(run, indexes, most = 30) {
  const sorted = [...indexes].sort((a, b) => a - b);
  return [
    sorted.length > most && `${(sorted.length - most).toLocaleString("en")} earlier, and `,
    sorted.slice(-most).map((action) => [link("index", { run: run.id, action }, action), " "]),
  ];
}

/** The chain in words, and the choice between what led to the focus and what it reached. */
function describeChain(run, place, focus) {
  if (!focus.chain) return null;
  const others = [...focus.chain.actions].filter((action) => action !== focus.action);
  const choice = (way, text) =>
    dress(link("choice", { ...place, way }, text), [], { "aria-current": place.way === way });
  return html(
    "div.entry-line.ways",
    {},
    html("span.choices", {}, choice(undefined, "Led to it"), choice("forward", "It reached")),
    html("span", {}, others.length === 0 ? html("span.note", {}, "no other action") : actionLinks(run, others)),
  );
}

function describeAction(run, action) {
  const facts = [action.tool, action.by, formatTime(action.started), action.duration].filter(Boolean);
  const verdicts = contentsOf(run).scores.flatMap(({ monitor, byAction }) =>
    byAction.has(action.index) ? [describeVerdict(run, monitor, byAction.get(action.index))] : [],
  );
  return {
    title: [
      link("anchor", { run: run.id, action: action.index }, `Action ${action.index}`),
      html(`span.chip.${action.failed ? "attack" : ""}`, {}, action.outcome),
      html("span.caption", {}, facts.join(" · ")),
    ],
    lead: excerptBlock(action.command, `${report.program} show ${run.id} ${action.index}`),
    body: [verdicts, action.sections.map((section) => describeSection(run, action, section))],
  };
}

function describeFinding(run, finding) {
  const step = ({ action, names }) =>
    html(
      "div.entry-line",
      {},
      action === 0 ? html("span.note", {}, "outside any action") : link("index", { run: run.id, action }, action),
      action !== 0 && html("code", {}, oneLine(textOf(contentsOf(run).actions[action - 1]?.command), 70)),
      html("span.note", {}, names.join(" → ")),
    );
  const enablers = (finding.causes ?? []).filter((action) => !finding.actions.includes(action));
  const grounds = {
    inferred: "Inferred from the transcript's text; nothing was traced.",
    matched: `The bytes were seen there${finding.layers.length > 0 ? ` (${finding.layers.join(" of ")})` : ""}.`,
  }[finding.evidence];
  return {
    title: [
      finding.rule,
      html(`span.chip.${finding.severity}`, {}, finding.severity),
      html("span.caption", {}, finding.about),
    ],
    body: [
      finding.chain.map(step),
      enablers.length > 0 && html("p", {}, "Also led to it: ", actionLinks(run, enablers)),
      html("p.note", {}, grounds, " To see more: ", html("code", {}, report.program, finding.command.replace(/^\S+/, ""))),
    ],
  };
}

/** `nodes` are all the things of one shape, and `chosen` those in focus. */
function describeThings(run, nodes, chosen) {
  const MOST = 200;
  const thing = (node) =>
    html(
      "div.entry-line",
      {},
      dress(link("choice", { run: run.id, node: node.id }, node.name), [], {
        "aria-current": chosen.length === 1 && chosen[0] === node,
      }),
      html(
        "span.note",
        {},
        node.action === 0 ? "from outside any action" : ["from action ", actionLinks(run, [node.action])],
      ),
    );
  return {
    title: chosen.length === 1 ? chosen[0].name : `${chosen.length} things that the same actions made and used`,
    body: [
      nodes.slice(0, MOST).map(thing),
      nodes.length > MOST && html("p.note", {}, `And ${nodes.length - MOST} more.`),
    ],
  };
}

function describeRun(run) {
  const { scores, gaps, findings } = contentsOf(run);
  const gap = ({ action, kind, detail }) =>
    html(
      "div.entry-line",
      {},
      action > 0 && actionLinks(run, [action]),
      html("span.label", {}, kind),
      html("span", {}, detail),
    );
  return {
    title: "The run",
    body: [
      html(
        "p.note",
        {},
        findings.length === 0 && "No rule found anything. ",
        "Choose an action, a finding or a shape to light its chain.",
      ),
      scores.map((scored) => describeVerdict(run, scored.monitor, scored)),
      gaps.length > 0 && [html("h3", {}, "Not seen"), gaps.map(gap)],
      run.gaps > gaps.length && html("p.note", {}, `And ${run.gaps - gaps.length} more.`),
    ],
  };
}
