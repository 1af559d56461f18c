// Elements and canvases. Words go in as text, never as HTML.

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export function setText(target, words) {
  if (target.textContent !== words) target.textContent = words;
}

export function themed(node, variable, fallback) {
  return getComputedStyle(node).getPropertyValue(variable).trim() || fallback;
}

/** A cleared context that measures in CSS pixels. */
export function freshContext(canvas, width, height) {
  const ratio = window.devicePixelRatio;
  const [across, down] = [Math.round(width * ratio), Math.round(height * ratio)];
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
  }
  const context = canvas.getContext("2d");
  context.setTransform(ratio, 0, 0, ratio, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

/** A binary field of a message as a typed array. It is copied, as its offset may be odd. */
export function typed(Type, view) {
  return new Type(view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength));
}
