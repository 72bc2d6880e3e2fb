// The whole console is drawn anew from its state whenever some of that changes.

let draw = () => {};
let isPending = false;

/** @param {() => void} drawer */
export function drawWith(drawer) {
  draw = drawer;
  redraw();
}

/** Draws once, after the present task, however often it is asked to. */
export function redraw() {
  if (isPending) return;
  isPending = true;
  queueMicrotask(() => {
    isPending = false;
    draw();
  });
}
