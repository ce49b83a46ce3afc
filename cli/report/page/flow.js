// Chains through a run's graph, by the rule of analysis/graph/search.h: data takes a link only during the link's
// interval, and never goes back in time. Searches go over every process and version, and what is drawn are shapes, each
// of which stands for several of those nodes.

class Flow {
  constructor({ shapes, arrows, nodes, links }) {
    Object.assign(this, { shapes, arrows });
    this.nodes = nodes.map(([shape, action, isWork, name], id) => ({
      id,
      shape,
      action,
      isWork,
      name,
      in: [],
      out: [],
    }));
    this.links = links.map(([from, to, since, until, action, isData]) => ({
      from,
      to,
      since,
      until: until < 0 ? Infinity : until,
      action,
      isData,
    }));
    for (const link of this.links) {
      this.nodes[link.from].out.push(link);
      this.nodes[link.to].in.push(link);
    }
    this.boxes = new Map(shapes.flatMap((shape, place) => (shape.action ? [[shape.action, place]] : [])));
  }

  workOf(action) {
    return this.nodes.filter((node) => node.isWork && node.action === action).map((node) => node.id);
  }

  /** What led to the targets: data, and what enabled it. Each is [node, time], where a negative time is the end. */
  why(targets) {
    const departures = this.#departures(targets, () => true);
    return this.#chain(
      targets,
      this.links.filter((link) => link.since <= departures[link.to]),
    );
  }

  impact(sources) {
    const arrivals = this.#arrivals(sources);
    return this.#chain(
      sources,
      this.links.filter((link) => link.isData && Flow.#isReached(link, arrivals)),
    );
  }

  /** The ways by which `actions` took data from the sources to the targets. */
  path(sources, targets, actions) {
    const arrivals = this.#arrivals(sources);
    const departures = this.#departures(targets, (link) => link.isData);
    const isOnAWay = (link) =>
      link.isData &&
      Flow.#isReached(link, arrivals) &&
      Math.max(link.since, arrivals[link.from]) <= departures[link.to];
    const isTheirs = (link) => link.action === 0 || actions.includes(link.action);
    return this.#chain(
      targets,
      this.links.filter((link) => isOnAWay(link) && isTheirs(link)),
      actions,
    );
  }

  static #isReached(link, arrivals) {
    return arrivals[link.from] !== undefined && arrivals[link.from] <= link.until;
  }

  #arrivals(sources) {
    return this.#search(sources, (node, time) =>
      node.out.filter((link) => link.isData && time <= link.until).map((link) => [link.to, Math.max(time, link.since)]),
    );
  }

  /** The same search, with time mirrored. */
  #departures(targets, mayFollow) {
    const mirrored = targets.map(([node, time]) => [node, time < 0 ? -Infinity : -time]);
    return this.#search(mirrored, (node, time) =>
      node.in
        .filter((link) => mayFollow(link) && time <= -link.since)
        .map((link) => [link.from, Math.max(time, -link.until)]),
    ).map((time) => -time);
  }

  /** Dijkstra's algorithm. Gives the least time of each node, or undefined where it did not come. */
  #search(starts, stepsFrom) {
    const times = new Array(this.nodes.length);
    const queue = new Heap(starts);
    while (queue.entries.length > 0) {
      const [id, time] = queue.pop();
      if (times[id] !== undefined) continue;
      times[id] = time;
      for (const step of stepsFrom(this.nodes[id], time)) queue.push(step);
    }
    return times;
  }

  #chain(ends, links, actions = []) {
    const chain = { nodes: new Set(ends.map(([id]) => id)), arrows: new Set(), actions: new Set(actions) };
    for (const link of links) {
      const [from, to] = [this.nodes[link.from], this.nodes[link.to]];
      chain.nodes.add(from.id).add(to.id);
      if (link.action !== 0) chain.actions.add(link.action);
      if (from.action !== 0 && to.isWork && this.shapes[from.shape]?.kind === "output") chain.actions.add(from.action);
      // A link from one version to the next is drawn by way of the action that made the second.
      const box = this.boxes.get(to.action);
      chain.arrows.add(`${from.shape}>${to.shape}`).add(`${from.shape}>${box}`);
      if (!from.isWork) chain.arrows.add(`${box}>${to.shape}`);
    }
    const things = [...chain.nodes].map((id) => this.nodes[id].shape).filter((shape) => this.shapes[shape]?.kind);
    chain.shapes = new Set([...things, ...[...chain.actions].map((action) => this.boxes.get(action))]);
    return chain;
  }
}

/** Of [value, key] entries, least key first. */
class Heap {
  constructor(entries) {
    this.entries = [];
    for (const entry of entries) this.push(entry);
  }

  push(entry) {
    let place = this.entries.length;
    for (let parent; place > 0 && this.entries[(parent = (place - 1) >> 1)][1] > entry[1]; place = parent) {
      this.entries[place] = this.entries[parent];
    }
    this.entries[place] = entry;
  }

  pop() {
    const { entries } = this;
    const [least] = entries;
    const last = entries.pop();
    let place = 0;
    for (let child = 1; child < entries.length; place = child, child = 2 * child + 1) {
      if (child + 1 < entries.length && entries[child + 1][1] < entries[child][1]) child += 1;
      if (entries[child][1] >= last[1]) break;
      entries[place] = entries[child];
    }
    if (entries.length > 0) entries[place] = last;
    return least;
  }
}
