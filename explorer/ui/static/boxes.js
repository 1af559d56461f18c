// Draws boxes at their sub-pixel positions, their names, and the window that a crop took.
import { typed } from "./dom.js";

const MOST_NAMES = 40;
const TAG_HEIGHT = 14;
const SMALL_PANE = 330;

function onScreen(boxes, view, width, height) {
  const rows = typed(Float32Array, boxes.rows);
  const found = [];
  for (let at = 0; at < rows.length; at += 5) {
    const [x0, x1] = [rows[at], rows[at + 2]].map((x) => view.x + x * view.scale);
    const [y0, y1] = [rows[at + 1], rows[at + 3]].map((y) => view.y + y * view.scale);
    const box = { x: Math.min(x0, x1), y: Math.min(y0, y1), style: boxes.styles[rows[at + 4]] };
    Object.assign(box, { w: Math.abs(x1 - x0), h: Math.abs(y1 - y0) });
    if (box.x <= width && box.y <= height && box.x + box.w >= 0 && box.y + box.h >= 0) {
      found.push(box);
    }
  }
  return found;
}

function strokeBoxes(context, boxes) {
  const isCrowded = boxes.length > 100;
  for (const { x, y, w, h, style } of boxes) {
    context.setLineDash(style.dashed ? [5, 4] : []);
    if (!isCrowded && !style.faint) {
      Object.assign(context, { strokeStyle: "rgba(0, 0, 0, 0.45)", lineWidth: 3 });
      context.strokeRect(x, y, w, h);
    }
    Object.assign(context, { strokeStyle: style.colour, lineWidth: isCrowded ? 1 : 1.6 });
    if (style.faint) context.lineWidth = 0.4;
    context.strokeRect(x, y, w, h);
  }
  context.setLineDash([]);
}

function inkOn(colour) {
  const [r, g, b] = [1, 3, 5].map((at) => (parseInt(colour.slice(at, at + 2), 16) / 255) ** 2.2);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b > 0.18 ? "#000" : "#fff";
}

/** Names the largest boxes first, and leaves out a name that would cover another. */
function nameBoxes(context, boxes, width) {
  Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
  const named = boxes.filter((box) => box.style.named).sort((a, b) => b.w * b.h - a.w * a.h);
  const tags = [];
  for (const { x, y, w: boxWidth, style } of named.slice(0, MOST_NAMES)) {
    const words = style.note ? `${style.name}, ${style.note}` : style.name;
    const w = context.measureText(words).width + 6;
    const tag = { w, x: Math.max(0, Math.min(x - 1, width - w)), y: Math.max(0, y - TAG_HEIGHT) };
    const covers = (o) =>
      o.x < tag.x + w && tag.x < o.x + o.w && Math.abs(o.y - tag.y) < TAG_HEIGHT;
    if (tags.some(covers) || (width < SMALL_PANE && w > boxWidth)) continue;
    tags.push(tag);
    context.fillStyle = style.colour;
    context.fillRect(tag.x, tag.y, w, TAG_HEIGHT);
    context.fillStyle = inkOn(style.colour);
    context.fillText(words, tag.x + 3, tag.y + TAG_HEIGHT / 2 + 0.5);
  }
}

/** `drawUnderNames` paints what lies over the boxes and must not cover their names. */
export function drawBoxes(context, boxes, view, layers, width, height, drawUnderNames) {
  const visible = onScreen(boxes, view, width, height);
  context.globalAlpha = layers.boxes;
  if (layers.boxes) strokeBoxes(context, visible);
  drawUnderNames();
  context.globalAlpha = layers.names;
  if (layers.names) nameBoxes(context, visible, width);
  context.globalAlpha = 1;
}

export function drawWindow(context, pane, view) {
  const outline = polygon(pane.window, view);
  const outside = new Path2D(outline);
  outside.rect(view.x, view.y, pane.width * view.scale, pane.height * view.scale);
  context.fillStyle = "rgba(0, 0, 0, 0.5)";
  context.fill(outside, "evenodd");
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5 });
  context.stroke(outline);
}

export function drawGrid(context, tiles, view) {
  Object.assign(context, { strokeStyle: "rgba(255, 255, 255, 0.7)", lineWidth: 1 });
  for (const corners of tiles) context.stroke(polygon(corners, view));
}

function polygon(corners, view) {
  const outline = new Path2D();
  for (const [x, y] of corners) outline.lineTo(view.x + x * view.scale, view.y + y * view.scale);
  outline.closePath();
  return outline;
}
