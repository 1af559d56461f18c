// A titled cell of the viewer, and the plainest kind of it: a finished figure.
import { element, freshContext, setText } from "./dom.js";

export class Pane {
  constructor(viewer, place) {
    Object.assign(this, { viewer, place, width: 0, height: 0 });
    this.title = element("div", "ax-pane-title");
    this.canvas = element("canvas", "ax-image");
    this.stage = element("div", "ax-stage", this.canvas);
    this.caption = element("div", "ax-caption");
    this.button = element("button", "ax-pane-button");
    this.button.onclick = () => viewer.click({ place }, "press");
    const head = element("div", "ax-pane-head", this.title, this.button);
    this.root = element("div", "ax-pane", head, this.stage, this.caption);
    this.resizes = new ResizeObserver(([{ contentRect }]) => {
      Object.assign(this, { width: contentRect.width, height: contentRect.height });
      this.redraw();
    });
    this.resizes.observe(this.stage);
  }

  /** `content` is what was decoded for this pane. */
  update(pane, content) {
    Object.assign(this, { pane, content });
    setText(this.title, pane.title);
    this.title.title = pane.title;
    setText(this.button, pane.button ?? "");
    // A caption breaks between its facts, where it can.
    const facts = pane.caption.split(" · ").filter(Boolean);
    this.viewer.fill(this.caption, facts, (fact) => element("span", "", fact));
  }

  get aspect() {
    return 4 / 3;
  }

  redraw() {
    if (this.width && this.height) this.draw();
  }

  remove() {
    this.resizes.disconnect();
    this.root.remove();
  }
}

export class FigurePane extends Pane {
  get aspect() {
    return this.content.bitmap.width / this.content.bitmap.height;
  }

  draw() {
    const context = freshContext(this.canvas, this.width, this.height);
    const width = Math.min(this.width, this.height * this.aspect);
    const height = width / this.aspect;
    context.imageSmoothingQuality = "high";
    const corner = [(this.width - width) / 2, (this.height - height) / 2];
    context.drawImage(this.content.bitmap, ...corner, width, height);
  }
}
