// A line chart that is quick enough to follow a slider.
import { freshContext, themed } from "./dom.js";
import { Pane } from "./pane.js";

const MARGIN = { left: 46, right: 14, top: 10, bottom: 34 };

export class ChartPane extends Pane {
  draw() {
    const { width, height } = this;
    const context = freshContext(this.canvas, width, height);
    const [xTicks, yTicks] = this.pane.ticks;
    const axis = (ticks, from, to) => (value) =>
      from + ((value - ticks[0]) / (ticks.at(-1) - ticks[0])) * (to - from);
    const toX = axis(xTicks, MARGIN.left, width - MARGIN.right);
    const toY = axis(yTicks, height - MARGIN.bottom, MARGIN.top);
    context.save();
    this.drawAxes(context, toX, toY);
    context.beginPath();
    context.rect(0, MARGIN.top - 1, width, height - MARGIN.bottom - MARGIN.top + 2);
    context.clip();
    for (const { x, y, colour, filled, dashed } of this.pane.series) {
      const line = new Path2D();
      x.forEach((value, at) => line.lineTo(toX(value), toY(y[at])));
      Object.assign(context, { strokeStyle: colour, fillStyle: `${colour}30`, lineWidth: 1.5 });
      context.setLineDash(dashed ? [4, 4] : []);
      context.stroke(line);
      line.lineTo(toX(x.at(-1)), toY(yTicks[0]));
      line.lineTo(toX(x[0]), toY(yTicks[0]));
      if (filled) context.fill(line);
    }
    context.restore();
  }

  drawAxes(context, toX, toY) {
    const { width, height } = this;
    const [xTicks, yTicks] = this.pane.ticks;
    const [xLabel, yLabel] = this.pane.labels;
    const floor = height - MARGIN.bottom;
    context.fillStyle = "rgba(128, 128, 128, 0.25)";
    for (const tick of xTicks) context.fillRect(toX(tick), MARGIN.top, 1, floor - MARGIN.top);
    for (const tick of yTicks) {
      context.fillRect(MARGIN.left, toY(tick), width - MARGIN.right - MARGIN.left, 1);
    }
    context.fillStyle = themed(this.root, "--ax-faint", "#666");
    Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
    context.textAlign = "right";
    for (const tick of yTicks) context.fillText(tick, MARGIN.left - 5, toY(tick));
    context.textAlign = "center";
    for (const tick of xTicks) context.fillText(tick, toX(tick), floor + 10);
    context.fillText(xLabel, (MARGIN.left + width - MARGIN.right) / 2, floor + 24);
    context.save();
    context.rotate(-Math.PI / 2);
    context.fillText(yLabel, -(MARGIN.top + floor) / 2, 10);
    context.restore();
  }
}
