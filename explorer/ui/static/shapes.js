// Draws the dots, lines and outlines of drawing/shapes.py, and the scale of a map.
import { typed } from "./dom.js";

const SMALL_STAGE = 330;
const BAR = { width: 72, height: 8 };

/** Each shape is its pen's place, its number of points, and then their x and y. */
export function drawShapes(context, shapes, view, opacity, width) {
  const numbers = typed(Float32Array, shapes.numbers);
  const paths = shapes.pens.map(() => ({ lines: new Path2D(), dots: new Path2D() }));
  const radius = width < SMALL_STAGE ? 2 : 3.2;
  for (let at = 0; at < numbers.length; ) {
    const [{ lines, dots }, count] = [paths[numbers[at++]], numbers[at++]];
    for (let point = 0; point < count; point++) {
      const [x, y] = [view.x + numbers[at++] * view.scale, view.y + numbers[at++] * view.scale];
      if (count === 1) {
        dots.moveTo(x + radius, y);
        dots.arc(x, y, radius, 0, 2 * Math.PI);
      } else if (point) lines.lineTo(x, y);
      else lines.moveTo(x, y);
    }
    if (count > 2) lines.closePath();
  }
  const stroke = (path, strokeStyle, lineWidth) =>
    Object.assign(context, { strokeStyle, lineWidth }).stroke(path);
  context.save();
  Object.assign(context, { globalAlpha: opacity, lineJoin: "round" });
  shapes.pens.forEach(({ colour, broken }, place) => {
    context.setLineDash(broken ? [5, 4] : []);
    stroke(paths[place].lines, "rgba(0, 0, 0, 0.45)", 3);
    stroke(paths[place].lines, colour, 1.6);
  });
  context.setLineDash([]);
  shapes.pens.forEach(({ colour, broken }, place) => {
    stroke(paths[place].dots, "#000", broken ? 3.2 : 1.6);
    Object.assign(context, { fillStyle: broken ? "#000" : colour }).fill(paths[place].dots);
    if (broken) stroke(paths[place].dots, colour, 1.4);
  });
  context.restore();
}

export function drawScale(context, { low, high, colours }, right, bottom) {
  Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
  const [before, after] = [low, high].map((words) => context.measureText(words).width + 8);
  const [start, middle] = [right - after - BAR.width, bottom - 8];
  context.fillStyle = "rgba(0, 0, 0, 0.75)";
  context.fillRect(start - before, bottom - 16, before + BAR.width + after, 16);
  const gradient = context.createLinearGradient(start, 0, start + BAR.width, 0);
  colours.forEach((colour, at) => gradient.addColorStop(at / (colours.length - 1), colour));
  context.fillStyle = gradient;
  context.fillRect(start, middle - BAR.height / 2, BAR.width, BAR.height);
  context.fillStyle = "#fff";
  context.fillText(low, start - before + 4, middle);
  context.fillText(high, start + BAR.width + 4, middle);
}
