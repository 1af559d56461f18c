// Keeps the focus in the app when the control that has it is rebuilt, hidden or disabled.
// Otherwise it falls to the notebook, where the next key can cut the cell.

const FOCUSABLE = "button, input, select, textarea, [tabindex]";
const REBUILD_MS = 1500;

const canFocus = (node) => node?.isConnected && !node.disabled && node.offsetParent !== null;

/** A function that finds this control, or its successor: moving a card makes its elements anew. */
function finderOf(control, app) {
  const card = control.closest(".ax-card")?.className.match(/ax-card-\d+/)?.[0];
  const controls = () => [...(app.querySelector(`.${card}`)?.querySelectorAll(FOCUSABLE) ?? [])];
  const place = controls().indexOf(control);
  return () => [control, controls()[place]].find(canFocus);
}

export function keepFocus(root, signal) {
  let app, last, find, parkedAt, parking;
  const revealed = new Set();

  function restore() {
    if (!find) return;
    const active = document.activeElement;
    const isParked = active === root && performance.now() - parkedAt < REBUILD_MS;
    const isLost = active === document.body || (active === last && !canFocus(last));
    if (!isLost && !isParked) return;
    const successor = find();
    if (isLost) parkedAt = performance.now();
    parking = !successor;
    (successor ?? root).focus({ preventScroll: !successor });
    parking = false;
  }

  /** The kernel marks what the user should see now, such as a new card, with a numbered class. */
  function reveal() {
    for (const node of app.querySelectorAll(".ax-reveal")) {
      const mark = node.className.match(/ax-reveal-\d+/)[0];
      if (revealed.has(mark) || !node.offsetHeight) continue;
      revealed.add(mark);
      // Its children arrive one by one, so it is followed while it grows.
      const growth = new ResizeObserver(() => node.scrollIntoView({ block: "nearest" }));
      growth.observe(node);
      setTimeout(() => growth.disconnect(), REBUILD_MS);
    }
  }

  const changes = new MutationObserver(() => {
    restore();
    reveal();
  });
  function entered({ type, target }) {
    if (!app && (app = root.closest(".ax-app"))) {
      app.tabIndex = -1; // so that a click on its background focuses it
      changes.observe(app, { subtree: true, childList: true, attributeFilter: ["disabled"] });
      app.addEventListener("focusout", () => setTimeout(restore), { signal });
    }
    if (parking) return;
    parkedAt = -Infinity;
    if (!app?.contains(target)) find = null;
    else if (type === "focusin") [last, find] = [target, finderOf(target, app)];
  }
  for (const type of ["focusin", "pointerdown"]) {
    window.addEventListener(type, entered, { capture: true, signal });
  }
  signal.addEventListener("abort", () => changes.disconnect());
}
