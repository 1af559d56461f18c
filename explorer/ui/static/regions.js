// Paints mask classes and padding. It works in screen pixels, so outlines stay thin at any zoom.

// Shared by all panes: a new one for every frame would keep the garbage collector busy.
let scratch = new Uint32Array(0);

function packed(colour, opacity) {
  if (!colour) return 0;
  const [red, green, blue] = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
  return ((Math.round(opacity * 255) << 24) | (blue << 16) | (green << 8) | red) >>> 0;
}

/** For each screen pixel along one axis, the tile's pixel under it, or -1. */
function lookUp(count, offset, scale, limit, start, step, size) {
  return Int32Array.from({ length: count }, (_, at) => {
    const position = ((at + 0.5) / window.devicePixelRatio - offset) / scale;
    const place = Math.floor((position - start) / step);
    return position < limit && place >= 0 && place < size ? place : -1;
  });
}

export function drawRegions(context, tile, pane, view, layers) {
  const { width, height } = context.canvas;
  const { classes, places } = tile.regions;
  const columns = lookUp(width, view.x, view.scale, pane.width, tile.left, tile.step, tile.width);
  const rows = lookUp(height, view.y, view.scale, pane.height, tile.top, tile.step, tile.height);
  // Objects lie among others of their class, and need more colour to be told apart.
  const tint = (c) => (c.strong ? Math.sqrt(layers.mask) : layers.mask);
  const fills = Uint32Array.from(classes, (c) => packed(c.colour, c.hatched ? 0.55 : tint(c)));
  const edges = Uint32Array.from(classes, (c) =>
    c.hatched ? 0 : packed(c.colour, layers.outline),
  );
  const hatched = Uint8Array.from(classes, (c) => (c.hatched ? 1 : 0));
  if (scratch.length < width * height) scratch = new Uint32Array(width * height);
  const pixels = scratch.fill(0, 0, width * height);
  const reach = Math.round(window.devicePixelRatio);
  const near = (list, at, by) => (list[at + by] >= 0 ? list[at + by] : list[at]);
  const lefts = columns.map((_, x) => near(columns, x, -reach));
  const rights = columns.map((_, x) => near(columns, x, reach));

  for (let y = 0; y < height; y++) {
    if (rows[y] < 0) continue;
    const row = rows[y] * tile.width;
    const above = near(rows, y, -reach) * tile.width;
    const below = near(rows, y, reach) * tile.width;
    for (let x = 0; x < width; x++) {
      const column = columns[x];
      if (column < 0) continue;
      const place = places[row + column];
      if (hatched[place]) {
        if ((x + y) % (9 * reach) < reach) pixels[y * width + x] = fills[place];
        continue;
      }
      const isEdge =
        edges[place] >>> 24 &&
        (places[row + lefts[x]] !== place ||
          places[row + rights[x]] !== place ||
          places[above + column] !== place ||
          places[below + column] !== place);
      pixels[y * width + x] = isEdge ? edges[place] : fills[place];
    }
  }
  const bytes = new Uint8ClampedArray(pixels.buffer, 0, width * height * 4);
  context.putImageData(new ImageData(bytes, width, height), 0, 0);
}
