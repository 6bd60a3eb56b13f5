// The map's canvas: when it is drawn, and what the mouse, touch and keys do on it.

const MARGIN_PX = 50;
const SETTLE_MS = 150;
const MAX_QUICK_LEGS = 3000; // a backdrop with more is not drawn again until the camera has come to rest
const DRAG_PX = 4;
const KEY_STEP_PX = 80;
const FAINT_OPACITY = 0.25;

class MapCanvas {
  camera = new Camera();
  backdrop = { tiles: null, routes: [], trails: [] };
  objects = [];
  drawing = { lines: [], marks: [] };
  isFaint = () => false;
  isSteered = false; // whether the user has chosen the view, so that it must not be fitted to new data
  #surface = byId("map");
  #cache = { image: document.createElement("canvas"), camera: null, legs: 0 };
  #pointers = new Map();
  #draggedPx = 0;
  #hovered = null;
  #isQueued = false;
  #settling = null;

  constructor({ onPick, onSettle, onResize }) {
    Object.assign(this, { onPick, onSettle });
    const on = (type, handle) => this.#surface.addEventListener(type, handle.bind(this), { passive: false });
    on("pointerdown", this.#press);
    on("pointermove", this.#move);
    on("pointerup", this.#release);
    on("pointercancel", this.#release);
    on("pointerleave", () => this.#hover(null));
    on("wheel", this.#wheel);
    on("keydown", this.#key);
    on("dblclick", (event) => this.steer(() => this.camera.zoom(2, ...this.#pixelOf(event))));
    new ResizeObserver(() => this.#measure() && onResize()).observe(this.#surface);
    this.#measure();
  }

  setBackdrop(changes) {
    Object.assign(this.backdrop, changes);
    this.#cache.camera = null;
    this.redraw();
  }

  redraw() {
    if (!this.#isQueued) requestAnimationFrame(() => this.#paint());
    this.#isQueued = true;
  }

  steer(change) {
    this.isSteered = true;
    change();
    this.#moved();
  }

  fit(shapes) {
    const drawable = shapes.filter((shape) => shape.points.length);
    if (!drawable.length || !this.camera.width || !this.camera.height) return;
    this.camera.fit(boundsOf(drawable), this.#freeArea());
    this.#jumped();
  }

  centre(world) {
    this.camera.centre(world, this.#freeArea());
    this.#jumped();
  }

  // Whether a world point is on the map and not under the card. `share` is how much of the margin it must keep clear.
  shows(world, share) {
    const [[x, y], { left, right, top, bottom }] = [this.camera.pixel(world), this.#freeArea(share)];
    return left <= x && x <= right && top <= y && y <= bottom;
  }

  #freeArea(share = 1) {
    const { width, height } = this.camera;
    const [card, map] = [byId("selected").getBoundingClientRect(), this.#surface.getBoundingClientRect()];
    const covered = card.width && card.top < map.bottom - 1 ? Math.min(map.right - card.left, 0.75 * width) : 0;
    const margin = share * Math.min(MARGIN_PX, (width - covered) / 8, height / 8);
    const top = share * Math.min(MARGIN_PX, height / 5); // clear of the buttons
    return { left: margin, right: width - covered - margin, top, bottom: height - margin };
  }

  // Returns whether the size has changed.
  #measure() {
    const { clientWidth: width, clientHeight: height } = this.#surface;
    if (width === this.camera.width && height === this.camera.height) return false;
    Object.assign(this.camera, { width, height });
    this.setBackdrop({});
    return true;
  }

  #jumped() {
    this.setBackdrop({});
    this.#moved();
  }

  #moved() {
    this.#hover(null);
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => {
      this.setBackdrop({});
      this.onSettle();
    }, SETTLE_MS);
    this.redraw();
  }

  #penOf(canvas) {
    const [width, height] = [this.camera.width, this.camera.height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const pen = canvas.getContext("2d", { alpha: false });
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    return pen;
  }

  #paint() {
    this.#isQueued = false;
    const [camera, cache] = [this.camera, this.#cache];
    if (!camera.width || !camera.height) return;
    const hasMoved = cache.camera && ["x", "y", "scale"].some((name) => cache.camera[name] !== camera[name]);
    if (!cache.camera || (hasMoved && cache.legs <= MAX_QUICK_LEGS && !this.backdrop.tiles)) {
      cache.legs = paintBackdrop(this.#penOf(cache.image), camera, this.backdrop);
      cache.camera = { ...camera };
    }
    const [pen, grown] = [this.#penOf(this.#surface), camera.scale / cache.camera.scale];
    const [[x, y], width, height] = [camera.pixel([cache.camera.x, cache.camera.y]), camera.width * grown, camera.height * grown];
    pen.fillStyle = GROUND;
    pen.fillRect(0, 0, camera.width, camera.height);
    pen.drawImage(cache.image, Math.round(x - width / 2), Math.round(y - height / 2), width, height);
    paintDots(pen, camera, this.objects, this.isFaint, FAINT_OPACITY);
    paintLines(pen, camera, this.drawing.lines);
    paintDots(pen, camera, this.objects, (object) => !this.isFaint(object), 1);
    paintMarks(pen, camera, this.drawing.marks);
    this.#showScale();
  }

  #showScale() {
    const most = 140 * this.camera.metresPerPixel;
    const power = 10 ** Math.floor(Math.log10(most));
    const round = [5, 2, 1].map((digit) => digit * power).find((metres) => metres <= most) ?? power;
    Object.assign(byId("scale"), { textContent: length(round), style: `width: ${(140 * round) / most}px` });
  }

  #pixelOf({ clientX, clientY }) {
    const { left, top } = this.#surface.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  // The nearest dot within reach, or else all the routes within reach, nearest first.
  #pick([x, y], reachPx) {
    let [object, least] = [null, reachPx + 3];
    for (const each of this.objects) {
      const distance = Math.hypot(this.camera.pixelX(each.world[0]) - x, this.camera.pixelY(each.world[1]) - y);
      if (distance <= least) [object, least] = [each, distance];
    }
    if (object) return { x, y, object, routes: [] };
    const measured = this.backdrop.routes.map((route) => ({ route, distance: this.camera.distanceTo(route.shape, x, y) }));
    const near = measured.filter(({ distance }) => distance <= reachPx).sort((a, b) => a.distance - b.distance);
    return { x, y, object, routes: near.map(({ route }) => route) };
  }

  #hover(picked) {
    const [tip, item] = [byId("tooltip"), picked?.object ?? picked?.routes[0]];
    this.#hovered = item ? picked : null;
    this.#surface.style.cursor = item ? "pointer" : "";
    tip.hidden = !item;
    if (!item) return;
    const others = picked.routes.length > 1 ? [`and ${counted(picked.routes.length - 1, "other route")}`] : [];
    tip.textContent = [item.id, ...(item.state ? [STATES[item.state].label] : propertyLines(item)), ...others].join("\n");
    tip.style.left = `${Math.max(Math.min(picked.x + 14, this.camera.width - tip.offsetWidth - 4), 0)}px`;
    tip.style.top = `${Math.max(Math.min(picked.y + 14, this.camera.height - tip.offsetHeight - 4), 0)}px`;
  }

  #press(event) {
    if (event.button) return;
    this.#surface.setPointerCapture(event.pointerId);
    this.#draggedPx = this.#pointers.size ? Infinity : 0;
    this.#pointers.set(event.pointerId, this.#pixelOf(event));
  }

  // One pointer drags the map. With two, the map also zooms by the change in their distance.
  #move(event) {
    const [from, to] = [this.#pointers.get(event.pointerId), this.#pixelOf(event)];
    if (!from) return this.#hover(this.#pick(to, 6));
    this.#draggedPx = Math.max(this.#draggedPx, Math.hypot(to[0] - from[0], to[1] - from[1]));
    if (this.#draggedPx < DRAG_PX * (event.pointerType === "mouse" ? 1 : 2)) return;
    this.#draggedPx = Infinity;
    const [, other] = [...this.#pointers].find(([id]) => id !== event.pointerId) ?? [];
    const spanTo = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
    const share = other ? 0.5 : 1;
    this.#pointers.set(event.pointerId, to);
    this.steer(() => {
      this.camera.pan(share * (to[0] - from[0]), share * (to[1] - from[1]));
      if (other) this.camera.zoom(spanTo(to) / spanTo(from), (to[0] + other[0]) / 2, (to[1] + other[1]) / 2);
    });
  }

  #release(event) {
    if (!this.#pointers.delete(event.pointerId) || this.#draggedPx === Infinity || event.type !== "pointerup") return;
    // Dots overlap and move, so a click takes the one that the tooltip names.
    const [pixel, hovered] = [this.#pixelOf(event), this.#hovered];
    const isStill = hovered && Math.hypot(pixel[0] - hovered.x, pixel[1] - hovered.y) < DRAG_PX;
    this.onPick(isStill ? hovered : this.#pick(pixel, event.pointerType === "mouse" ? 6 : 14));
  }

  #wheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    this.steer(() => this.camera.zoom(2 ** clamp(-pixels / (event.ctrlKey ? 60 : 250), -1, 1), ...this.#pixelOf(event)));
  }

  #key(event) {
    const step = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] }[event.key];
    const factor = { "+": 2, "=": 2, "-": 0.5 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
    event.preventDefault();
    this.steer(() => (step ? this.camera.pan(step[0] * KEY_STEP_PX, step[1] * KEY_STEP_PX) : this.camera.zoom(factor)));
  }
}
