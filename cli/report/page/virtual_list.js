// A list of any length, of which only the rows in sight are elements.

class VirtualList {
  static ROW_HEIGHT = 28;
  static SPARE_ROWS = 10;

  /**
   * `drawRow` makes an item's element. The arrow keys move a cursor, which is reported to `onMove`, and Enter follows
   * the link that is the cursor's row.
   */
  constructor(name, drawRow, onMove = () => {}) {
    Object.assign(this, { name, drawRow, onMove, items: [], cursor: -1 });
    this.rows = html("div.rows");
    this.element = html(
      "div.list",
      {
        role: "listbox",
        "aria-label": name,
        tabindex: 0,
        scroll: () => this.#follow(),
        keydown: (key) => this.#press(key),
      },
      this.rows,
    );
    new ResizeObserver(() => this.show(this.items, this.cursor)).observe(this.element);
  }

  show(items, cursor = -1) {
    Object.assign(this, { items, cursor });
    this.rows.style.height = `${items.length * VirtualList.ROW_HEIGHT}px`;
    this.#reveal();
    this.draw();
  }

  draw() {
    const { ROW_HEIGHT, SPARE_ROWS } = VirtualList;
    this.drawnAt = this.element.scrollTop;
    const first = Math.max(0, Math.floor(this.drawnAt / ROW_HEIGHT) - SPARE_ROWS);
    const count = Math.ceil(this.element.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    const hadFocus = this.element.contains(document.activeElement);
    fill(
      this.rows,
      this.items.slice(first, first + count).map((item, offset) => {
        const place = first + offset;
        return dress(this.drawRow(item), ["row"], {
          id: `${this.name}-${place}`,
          role: "option",
          tabindex: -1,
          "aria-selected": place === this.cursor,
          "aria-posinset": place + 1,
          "aria-setsize": this.items.length,
          style: { top: `${place * ROW_HEIGHT}px` },
        });
      }),
    );
    this.element.setAttribute("aria-activedescendant", this.cursor < 0 ? "" : `${this.name}-${this.cursor}`);
    if (hadFocus) this.element.focus({ preventScroll: true });
  }

  moveTo(place) {
    if (this.items.length === 0) return;
    this.show(this.items, Math.max(0, Math.min(place, this.items.length - 1)));
    this.onMove(this.items[this.cursor]);
  }

  #follow() {
    const { ROW_HEIGHT, SPARE_ROWS } = VirtualList;
    if (Math.abs(this.element.scrollTop - this.drawnAt) > (SPARE_ROWS * ROW_HEIGHT) / 2) this.draw();
  }

  #reveal() {
    if (this.cursor < 0) return;
    const top = this.cursor * VirtualList.ROW_HEIGHT;
    const lowest = top + VirtualList.ROW_HEIGHT - this.element.clientHeight;
    const { scrollTop } = this.element;
    const nearest = Math.min(top, Math.max(lowest, scrollTop));
    this.element.scrollTop = Math.abs(nearest - scrollTop) > VirtualList.ROW_HEIGHT ? (top + lowest) / 2 : nearest;
  }

  #press(event) {
    const page = Math.floor(this.element.clientHeight / VirtualList.ROW_HEIGHT);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -Infinity, End: Infinity }[
      event.key
    ];
    if (step !== undefined) this.moveTo(this.cursor + step);
    else if (event.key === "Enter") this.rows.querySelector("[aria-selected=true]")?.click();
    else return;
    event.preventDefault();
  }
}
