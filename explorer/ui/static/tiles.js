// Decodes the tiles that tiles.py makes.
import { typed } from "./dom.js";

function decodeRegions(regions, count) {
  const runs = typed(Int32Array, regions.runs);
  const places = new (regions.classes.length <= 256 ? Uint8Array : Uint32Array)(count);
  for (let at = 0; at < runs.length; at += 2) {
    places.fill(runs[at + 1], runs[at], runs[at + 2] ?? count);
  }
  return { key: regions.key, classes: regions.classes, places };
}

function exactPixels(tile) {
  const rgb = typed(Uint8Array, tile.rgb);
  const pixels = new ImageData(tile.width, tile.height);
  const rgba = pixels.data.fill(255);
  for (let from = 0, to = 0; from < rgb.length; from += 3, to += 4) {
    rgba[to] = rgb[from];
    rgba[to + 1] = rgb[from + 1];
    rgba[to + 2] = rgb[from + 2];
  }
  return pixels;
}

async function decodeJpeg(data) {
  // A Blob makes a detour through another process, which takes longer than the decoding.
  if (!window.ImageDecoder) return createImageBitmap(new Blob([data]));
  const decoder = new ImageDecoder({ data, type: "image/jpeg" });
  const { image } = await decoder.decode();
  decoder.close();
  return image;
}

/** `earlier` are decoded tiles whose regions may be the same, as after a change of colour. */
export async function decodeTile(tile, earlier = []) {
  const { left, top, step, width, height } = tile;
  const bitmap = tile.jpeg ? decodeJpeg(tile.jpeg) : createImageBitmap(exactPixels(tile));
  const isSame = (old) =>
    old.regions?.key === tile.regions.key && old.width === width && old.height === height;
  const regions =
    tile.regions && (earlier.find(isSame)?.regions ?? decodeRegions(tile.regions, width * height));
  return { left, top, step, width, height, regions, bitmap: await bitmap };
}
