// Shows the frames that viewer/widget.py sends. Only the newest is drawn; any in between are skipped.
import { ChartPane } from "./chart.js";
import { element, setText } from "./dom.js";
import { keepFocus } from "./focus.js";
import { listenForKeys } from "./keys.js";
import { Layers, legendEntries, legendItem } from "./layers.js";
import { FigurePane } from "./pane.js";
import { PicturePane } from "./picture.js";
import { saveAsPng } from "./snapshot.js";
import { decodeTile } from "./tiles.js";

const PANE_TYPES = { picture: PicturePane, chart: ChartPane, figure: FigurePane };
const GREETING_MS = 2000;
const POLL_MS = 700;
const POLLS_AFTER_INPUT = 2500; // half an hour, so that a page left open lets its kernel go idle
const LINE_HEIGHT = 21; // of a pane's title, and of its caption

/** The number of columns that gives the pictures the most area, and leaves few cells empty. */
function bestColumns(panes, together, width, height) {
  const words = LINE_HEIGHT * (panes.some(({ pane }) => pane.caption) ? 2 : 1);
  const scores = panes.map((_, at) => {
    const [columns, rows] = [at + 1, Math.ceil(panes.length / (at + 1))];
    if (columns % together) return 0;
    const [across, down] = [width / columns, Math.max(1, height / rows - words)];
    const areas = panes.map(({ aspect }) => Math.min(across, down * aspect) ** 2 / aspect);
    return areas.reduce((sum, area) => sum + area) * Math.sqrt(panes.length / (columns * rows));
  });
  // Side by side, unless stacking is clearly better: the layout should not flip with each sample.
  scores[0] /= 1.3;
  return scores.lastIndexOf(Math.max(...scores)) + 1;
}

function toolButton(words, title, action) {
  return Object.assign(element("button", "", words), { title, onclick: action });
}

class Viewer {
  constructor(model) {
    Object.assign(this, { model, panes: [], contents: new Map(), waiting: new Map() });
    this.layers = new Layers(() => this.arrange());
    this.headline = element("div", "ax-headline");
    this.grid = element("div", "ax-panes");
    this.tables = element("div", "ax-tables");
    this.legend = element("div", "ax-legend");
    this.body = element("div", "ax-body", this.grid, this.tables);
    this.sheet = element("div", "ax-sheet", this.headline, this.body, this.legend);
    this.zoomTools = element(
      "span",
      "",
      toolButton("Fit", "Scroll to zoom, drag to pan, double-click to fit", () => this.zoom(null)),
      toolButton("1:1", "One image pixel to one screen pixel", () => this.zoom(1)),
    );
    const tools = element(
      "span",
      "ax-tools",
      this.zoomTools,
      toolButton("Save PNG", "Download this view", () => saveAsPng(this.sheet, this.frame)),
      toolButton("Full screen", "Give the app the whole screen", () => this.toggleFullScreen()),
    );
    this.layers.root.append(tools);
    this.root = element("div", "ax-viewer", this.sheet, this.layers.root);
    this.root.tabIndex = 0;
    this.resizes = new ResizeObserver(([{ contentRect }]) => {
      this.room = contentRect;
      this.arrange();
    });
    this.resizes.observe(this.grid);
  }

  get pictures() {
    return this.panes.filter((pane) => pane instanceof PicturePane);
  }

  /** Resolves to the kernel's answer and its buffers. */
  ask(question) {
    const request = Math.random();
    this.model.send({ ...question, request, view: this.frame.name });
    return new Promise((resolve) => this.waiting.set(request, resolve));
  }

  hear(answer, buffers) {
    this.waiting.get(answer.request)?.([answer, buffers]);
    this.waiting.delete(answer.request);
  }

  /** Says hello until the kernel's answer gets through. See `_greet` in viewer/widget.py. */
  greet() {
    const request = Math.random();
    const hello = () => this.model.send({ kind: "hello", request });
    this.greeting = setInterval(hello, GREETING_MS);
    this.waiting.set(request, () => clearInterval(this.greeting));
    hello();
  }

  click(target, kind = "click") {
    this.model.send({ kind, ...target, view: this.frame.name });
  }

  zoom(scale) {
    for (const picture of this.pictures) {
      picture.zoomTo(
        scale && { ...(picture.zoom ?? picture.fitted), scale: scale / devicePixelRatio },
      );
    }
  }

  toggleFullScreen() {
    if (document.fullscreenElement) document.exitFullscreen();
    else this.root.closest(".ax-app").requestFullscreen();
  }

  async catchUp() {
    if (this.isDecoding) return;
    this.isDecoding = true;
    try {
      while (this.frame !== this.model.get("frame") && this.model.get("frame").panes) {
        const frame = this.model.get("frame");
        this.show(frame, await this.decode(frame));
      }
    } finally {
      this.isDecoding = false;
    }
  }

  async decode(frame) {
    const jobs = new Map();
    for (const [key, tile] of Object.entries({ ...this.model.get("stills"), ...frame.tiles })) {
      jobs.set(key, this.contents.get(key) ?? decodeTile(tile, [...this.contents.values()]));
    }
    for (const { key, png } of frame.panes.filter((pane) => pane.png)) {
      const decodeFigure = async () => ({ bitmap: await createImageBitmap(new Blob([png])) });
      jobs.set(key, this.contents.get(key) ?? decodeFigure());
    }
    return new Map(await Promise.all([...jobs].map(async ([key, job]) => [key, await job])));
  }

  show(frame, contents) {
    const isOtherView = frame.name !== this.frame?.name;
    for (const pane of this.panes.splice(isOtherView ? 0 : frame.panes.length)) pane.remove();
    for (const [key, old] of this.contents) if (!contents.has(key)) old.bitmap.close();
    Object.assign(this, { frame, contents });
    frame.panes.forEach((pane, place) => {
      if (this.panes[place]?.pane.kind !== pane.kind) {
        this.panes[place]?.remove();
        this.panes[place] = new PANE_TYPES[pane.kind](this, place);
        this.panes[place].root.classList.add(`ax-${pane.kind}`);
        this.grid.insertBefore(this.panes[place].root, this.grid.children[place] ?? null);
      }
      this.panes[place].update(pane, contents.get(pane.tile ?? pane.key));
    });
    setText(this.headline, frame.headline);
    this.fill(this.legend, legendEntries(this.panes), legendItem);
    this.fill(this.tables, frame.tables, (table, place) => this.table(table, place));
    this.body.classList.toggle("ax-beside", frame.tablesBeside);
    this.layers.offer(this.pictures);
    this.zoomTools.hidden = !this.pictures.some((picture) => picture.canZoom);
    this.arrange();
    Object.assign(this.root.dataset, { view: frame.name, serial: frame.serial });
  }

  fill(parent, items, build) {
    const described = JSON.stringify(items);
    if (parent.described !== described) parent.replaceChildren(...items.map(build));
    parent.described = described;
  }

  table({ header, rows }, table) {
    const lines = rows.map(([cells, marked, clickable, label], place) => {
      const made = cells.map((cell, at) =>
        element("td", marked.includes(at) ? "ax-bad" : "", cell),
      );
      if (label) {
        const button = element("button", "ax-pane-button", label);
        button.onclick = () => this.click({ table, place }, "press");
        made.at(-1).append(button);
      }
      const line = element("tr", clickable ? "ax-clickable" : "", ...made);
      if (clickable) line.onclick = () => this.click({ table, place });
      return line;
    });
    const top = element("tr", "", ...header.map((cell) => element("th", "", cell)));
    return element("div", "", element("table", "", top, ...lines));
  }

  arrange() {
    for (const { root, pane } of this.panes) {
      root.hidden = Boolean(pane.isSource) && !this.layers.source.checked;
    }
    const shown = this.panes.filter(({ root }) => !root.hidden);
    if (this.room && shown.length) {
      const columns = bestColumns(shown, this.frame.together, this.room.width, this.room.height);
      this.grid.style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
    }
    for (const pane of shown) pane.redraw();
  }

  remove() {
    clearInterval(this.greeting);
    this.resizes.disconnect();
    for (const pane of this.panes) pane.remove();
  }
}

/** Asks for what threads have sent. See widgets/relay.py. */
function poll(model, signal) {
  let left = POLLS_AFTER_INPUT;
  for (const type of ["pointerdown", "keydown"]) {
    window.addEventListener(type, () => (left = POLLS_AFTER_INPUT), { capture: true, signal });
  }
  const timer = setInterval(() => left-- > 0 && model.send({ kind: "poll" }), POLL_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
}

export default {
  render({ model, el }) {
    const viewer = new Viewer(model);
    const removed = new AbortController();
    el.append(viewer.root);
    model.on("change:frame", () => viewer.catchUp());
    model.on("msg:custom", (answer, buffers) => viewer.hear(answer, buffers));
    listenForKeys(viewer.root, (name) => model.send({ kind: "command", name }), removed.signal);
    keepFocus(viewer.root, removed.signal);
    if (model.get("polls")) poll(model, removed.signal);
    viewer.greet();
    viewer.catchUp();
    return () => {
      removed.abort();
      viewer.remove();
    };
  },
};
