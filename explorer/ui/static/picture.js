// A picture with its overlays, to zoom, pan and read out.
import { drawBoxes, drawGrid, drawWindow } from "./boxes.js";
import { element, freshContext, setText } from "./dom.js";
import { Pane } from "./pane.js";
import { drawRegions } from "./regions.js";
import { drawScale, drawShapes } from "./shapes.js";
import { decodeTile } from "./tiles.js";

const LARGEST_SCALE = 64;
const REST_MS = 150;
const DRAG_PIXELS = 5;
const REACH_PIXELS = 7; // from the pointer to a point that is read out

export class PicturePane extends Pane {
  constructor(viewer, place) {
    super(viewer, place);
    this.overlay = element("canvas", "ax-overlay");
    this.readout = element("div", "ax-readout");
    this.magnified = element("div", "ax-magnified");
    this.stage.append(this.overlay, this.readout, this.magnified);
    // The scale, and the image point in the middle of the stage. Null fits the picture.
    this.zoom = null;
    const listen = (type, action) => this.stage.addEventListener(type, action, { passive: false });
    listen("wheel", (event) => this.wheel(event));
    listen("pointerdown", (event) => this.canZoom && this.stage.setPointerCapture(event.pointerId));
    listen("pointermove", (event) => this.point(event));
    listen("pointerleave", () => this.leave());
    listen("dblclick", () => this.zoomTo(null));
    listen("pointerdown", (event) => (this.pressedAt = event));
    listen("click", (event) => {
      const { x, y, detail } = event;
      const isDrag = Math.hypot(x - this.pressedAt.x, y - this.pressedAt.y) > DRAG_PIXELS;
      if (isDrag || detail > 1) return;
      if (this.pane.clickable) viewer.click({ place });
      else if (this.pane.grid) viewer.click({ place, ...this.imagePoint(event) }, "point");
    });
  }

  update(pane, tile) {
    if (tile !== this.content) this.detail = null;
    if (pane.width !== this.pane?.width || pane.height !== this.pane?.height) this.zoom = null;
    super.update(pane, tile);
    if (!this.canZoom) this.zoom = null;
    this.root.classList.toggle("ax-clickable", pane.clickable);
    this.root.classList.toggle("ax-marked", pane.marked);
    this.stage.title = pane.clickable ? pane.drawn.join("\n") : "";
    this.probe();
  }

  get aspect() {
    return this.pane.focus ? 1 : this.pane.width / this.pane.height;
  }

  get canZoom() {
    return !this.pane.clickable && !this.pane.focus;
  }

  get fitted() {
    const [x0, y0, x1, y1] = this.pane.focus ?? [0, 0, this.pane.width, this.pane.height];
    const scale = Math.min(this.width / (x1 - x0), this.height / (y1 - y0));
    return { scale, x: (x0 + x1) / 2, y: (y0 + y1) / 2 };
  }

  /** An image point (x, y) is at (view.x + x * view.scale, view.y + y * view.scale). */
  get view() {
    const { scale, x, y } = this.zoom ?? this.fitted;
    return { scale, x: this.width / 2 - x * scale, y: this.height / 2 - y * scale };
  }

  /** The detail tile where it covers all that is on screen, or else the overview. */
  get bestTile() {
    const [x0, y0, x1, y1] = this.visibleWindow;
    const { left, top, step, width, height } = this.detail ?? {};
    const covers =
      left <= x0 && top <= y0 && left + width * step >= x1 && top + height * step >= y1;
    return covers ? this.detail : this.content;
  }

  get visibleWindow() {
    const { scale, x, y } = this.view;
    return [
      Math.max(0, Math.floor(-x / scale)),
      Math.max(0, Math.floor(-y / scale)),
      Math.min(this.pane.width, Math.ceil((this.width - x) / scale)),
      Math.min(this.pane.height, Math.ceil((this.height - y) / scale)),
    ];
  }

  draw() {
    const { pane, view, width, height } = this;
    const [tile, layers] = [this.bestTile, this.viewer.layers.opacities];
    const placing = JSON.stringify([
      view,
      width,
      height,
      pane.width,
      pane.height,
      devicePixelRatio,
    ]);
    if (placing !== this.placing || this.content !== this.drawn || this.detail !== this.sharp) {
      this.drawPixels(view);
    }
    const over = [
      placing,
      layers,
      pane.boxes.key,
      pane.shapes?.key,
      pane.scale,
      pane.window,
      pane.grid,
      tile.regions?.key,
      tile.left,
      tile.top,
    ];
    if (JSON.stringify(over) !== this.over) {
      const context = freshContext(this.overlay, width, height);
      if (tile.regions) drawRegions(context, tile, pane, view, layers);
      if (pane.window) drawWindow(context, pane, view);
      if (pane.grid) drawGrid(context, pane.grid, view);
      drawBoxes(
        context,
        pane.boxes,
        view,
        pane.clickable ? { ...layers, names: 0 } : layers,
        width,
        height,
        () => pane.shapes && drawShapes(context, pane.shapes, view, layers.shapes, width),
      );
      if (pane.scale) {
        const right = Math.min(width, view.x + pane.width * view.scale);
        drawScale(context, pane.scale, right, Math.min(height, view.y + pane.height * view.scale));
      }
    }
    Object.assign(this, { placing, drawn: this.content, sharp: this.detail });
    this.over = JSON.stringify(over);
    setText(this.magnified, this.zoom || pane.focus ? `${Math.round(view.scale * 100)}%` : "");
    this.sharpenAtRest();
  }

  drawPixels({ scale, x, y }) {
    const context = freshContext(this.canvas, this.width, this.height);
    context.save();
    context.beginPath();
    context.rect(x, y, this.pane.width * scale, this.pane.height * scale);
    context.clip();
    for (const tile of [this.content, this.detail].filter(Boolean)) {
      const size = scale * tile.step;
      context.imageSmoothingEnabled = tile.step > 1 || size < 3;
      const corner = [x + tile.left * scale, y + tile.top * scale];
      context.drawImage(tile.bitmap, ...corner, tile.width * size, tile.height * size);
    }
    context.restore();
  }

  /** Replaces the JPEG with exact pixels once a picture that is being inspected stands still. */
  sharpenAtRest() {
    clearTimeout(this.rest);
    const step = Math.max(1, Math.floor(1 / (this.view.scale * window.devicePixelRatio)));
    const isInspected = this.zoom || this.pane.focus || (this.pointer && this.canZoom);
    const best = this.bestTile;
    if (best.step <= step && (best === this.detail || !isInspected)) return;
    if (this.pane.clickable) return;
    const wanted = { kind: "detail", tile: this.pane.tile, window: this.visibleWindow, step };
    if (JSON.stringify(wanted) === this.asked) return;
    this.rest = setTimeout(async () => {
      this.asked = JSON.stringify(wanted);
      const [{ tile }, [rgb, runs]] = await this.viewer.ask(wanted);
      if (!tile) return;
      const detail = await decodeTile({
        ...tile,
        rgb,
        regions: tile.regions && { ...tile.regions, runs },
      });
      if (this.pane.tile !== wanted.tile) return;
      this.detail = detail;
      this.redraw();
    }, REST_MS);
  }

  /** Panes of one size zoom together, so that they can be compared pixel by pixel. */
  zoomTo(zoom) {
    if (zoom) {
      zoom.x = Math.min(Math.max(zoom.x, 0), this.pane.width);
      zoom.y = Math.min(Math.max(zoom.y, 0), this.pane.height);
    }
    for (const other of this.viewer.pictures) {
      if (
        other.canZoom &&
        other.pane.width === this.pane.width &&
        other.pane.height === this.pane.height
      ) {
        other.zoom = zoom;
        other.redraw();
      }
    }
  }

  imagePoint({ offsetX, offsetY }) {
    const { scale, x, y } = this.view;
    return { x: (offsetX - x) / scale, y: (offsetY - y) / scale };
  }

  wheel(event) {
    if (!this.canZoom) return;
    event.preventDefault();
    const wanted = this.view.scale * Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : 0.002));
    const scale = Math.min(wanted, LARGEST_SCALE);
    const fixed = this.imagePoint(event);
    const x = fixed.x + (this.width / 2 - event.offsetX) / scale;
    const y = fixed.y + (this.height / 2 - event.offsetY) / scale;
    this.zoomTo(scale > this.fitted.scale ? { scale, x, y } : null);
  }

  point(event) {
    const { offsetX, offsetY } = event;
    if (event.buttons === 1 && this.zoom && this.pointer) {
      const { scale, x, y } = this.zoom;
      const [across, down] = [offsetX - this.pointer.offsetX, offsetY - this.pointer.offsetY];
      this.zoomTo({ scale, x: x - across / scale, y: y - down / scale });
    }
    this.pointer = { offsetX, offsetY };
    this.readout.classList.toggle("ax-top", offsetY > this.height * 0.6);
    this.sharpenAtRest();
    this.probe();
  }

  leave() {
    this.pointer = null;
    setText(this.readout, "");
  }

  /** Asks the kernel what is under the pointer, one question at a time. */
  async probe() {
    this.probeAgain = true;
    if (this.isProbing) return;
    this.isProbing = true;
    while (this.probeAgain && this.pointer && !this.pane.clickable) {
      this.probeAgain = false;
      const question = { kind: "probe", place: this.place, ...this.imagePoint(this.pointer) };
      const reach = REACH_PIXELS / this.view.scale;
      const [{ lines }] = await this.viewer.ask({ ...question, reach });
      if (this.pointer) setText(this.readout, lines.join("\n"));
    }
    this.isProbing = false;
  }

  remove() {
    clearTimeout(this.rest);
    this.pointer = null;
    super.remove();
  }
}
