// Tells a click on the photo from a drag. Places are [x, y], in fractions of the photo.

const DRAG_PIXELS = 16; // a hand moves less than this during a click

// It listens on the stage, since a new answer may replace the photo in the middle of a drag.
export function watchPointer(stage, { click, drag, release }) {
  let start, isDragging;
  const frame = () => stage.querySelector(":scope > .frame");
  const place = ({ clientX, clientY }) => {
    const box = frame().getBoundingClientRect();
    return [(clientX - box.left) / box.width, (clientY - box.top) / box.height].map((share) => Math.min(1, Math.max(0, share)));
  };
  stage.onpointerdown = (event) => {
    if (event.button || !frame()?.contains(event.target)) return;
    [start, isDragging] = [{ x: event.clientX, y: event.clientY, place: place(event) }, false];
    stage.setPointerCapture(event.pointerId);
  };
  stage.onpointermove = (event) => {
    if (!start || !drag) return;
    isDragging ||= Math.hypot(event.clientX - start.x, event.clientY - start.y) >= DRAG_PIXELS;
    if (isDragging) drag(start.place, place(event));
  };
  stage.onpointerup = stage.onpointercancel = (event) => {
    if (!start) return;
    if (isDragging) release(event.type === "pointerup");
    else if (event.type === "pointerup") click(start.place);
    start = undefined;
  };
}
