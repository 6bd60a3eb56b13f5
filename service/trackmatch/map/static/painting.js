// What is drawn, with the 2D canvas. Each function takes its context, `pen`, and the camera.

const GROUND = "rgb(14 20 27)";
const WHITE = "rgb(255 255 255)";
const MAX_THICK_POINTS = 20000; // beyond this, routes are one pixel wide, which is many times quicker
const MAX_TILES = 400;
const MAX_TILE_ZOOM = 19;

// Returns how many legs it drew.
function strokeShape(pen, camera, shape, colour, width, dashes = []) {
  let [legs, atX, atY] = [0, NaN, NaN];
  pen.beginPath();
  camera.eachLeg(shape, (fromX, fromY, toX, toY) => {
    if (fromX !== atX || fromY !== atY) pen.moveTo(fromX, fromY);
    pen.lineTo(toX, toY);
    atX = toX;
    atY = toY;
    legs++;
  });
  if (!legs) return 0;
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineCap: "round", lineJoin: "round" });
  pen.setLineDash(dashes);
  pen.stroke();
  return legs;
}

function paintDisc(pen, [x, y], radius, colour, rim, rimWidth) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  Object.assign(pen, { fillStyle: colour, strokeStyle: rim, lineWidth: rimWidth });
  pen.setLineDash([]);
  pen.fill();
  pen.stroke();
}

class TileLayer {
  images = new Map();

  constructor(url, onLoad, onError) {
    Object.assign(this, { url, onLoad, onError });
  }

  paint(pen, camera) {
    const zoom = clamp(Math.round(Math.log2((camera.scale * 360) / 256)), 0, MAX_TILE_ZOOM);
    const [count, size] = [2 ** zoom, (camera.scale * 360) / 2 ** zoom];
    const [left, top] = [camera.width / 2 - (camera.x + 180) * camera.scale, camera.pixelY(180)];
    for (let y = Math.max(Math.floor(-top / size), 0); y < count && top + y * size < camera.height; y++) {
      for (let x = Math.floor(-left / size); left + x * size < camera.width; x++) {
        const image = this.image(zoom, ((x % count) + count) % count, y);
        if (image.complete && image.naturalWidth) pen.drawImage(image, left + x * size, top + y * size, size + 1, size + 1);
      }
    }
    pen.fillStyle = "rgb(14 20 27 / 0.7)"; // so that routes and dots stand out
    pen.fillRect(0, 0, camera.width, camera.height);
  }

  image(z, x, y) {
    const values = { z, x, y, "-y": 2 ** z - 1 - y };
    const address = this.url.replace(/\{(z|x|-?y)\}/g, (_, name) => values[name]);
    const image = this.images.get(address) ?? Object.assign(new Image(), { onload: this.onLoad, onerror: this.onError, src: address });
    this.images.delete(address);
    this.images.set(address, image);
    if (this.images.size > MAX_TILES) this.images.delete(this.images.keys().next().value);
    return image;
  }
}

// All that changes only with the camera or the routes. Returns how many legs it drew, as a measure of its cost.
function paintBackdrop(pen, camera, { tiles, routes, trails }) {
  pen.fillStyle = GROUND;
  pen.fillRect(0, 0, camera.width, camera.height);
  tiles?.paint(pen, camera);
  const isThin = routes.reduce((sum, route) => sum + route.shape.points.length / 2, 0) > MAX_THICK_POINTS;
  const colour = tiles || given.of_trips ? ROUTE_MARK : isThin ? "rgb(104 128 160)" : "rgb(72 92 118)";
  let legs = 0;
  for (const { shape, state } of trails) {
    pen.globalAlpha = state === "unusual" ? 0.7 : 0.15;
    legs += strokeShape(pen, camera, shape, STATES[state].colour, 1);
  }
  pen.globalAlpha = 1;
  for (const route of routes) legs += strokeShape(pen, camera, route.shape, colour, isThin ? 1 : 2.5, route.plan_of ? [5, 7] : []);
  return legs;
}

// Copying a small image is far quicker than filling a circle, which matters for thousands of dots without a GPU.
const dotImages = new Map();

function dotImage(colour, radius) {
  const key = `${colour} ${radius} ${devicePixelRatio}`;
  if (!dotImages.has(key)) {
    const size = 2 * Math.ceil((radius + 1) * devicePixelRatio);
    const image = Object.assign(document.createElement("canvas"), { width: size, height: size });
    const rim = Math.min(radius / 4, 1.5) * devicePixelRatio;
    paintDisc(image.getContext("2d"), [size / 2, size / 2], radius * devicePixelRatio, colour, GROUND, rim);
    dotImages.set(key, image);
  }
  return dotImages.get(key);
}

// Of `objects`, which are in drawing order, those that `isWanted` picks.
function paintDots(pen, camera, objects, isWanted, opacity) {
  const radius = given.of_trips || objects.length > 2000 ? 3.5 : objects.length > 300 ? 5 : 7;
  const images = Object.fromEntries(Object.entries(STATES).map(([state, { colour }]) => [state, dotImage(colour, radius)]));
  const ratio = devicePixelRatio;
  pen.save();
  pen.resetTransform();
  pen.globalAlpha = opacity;
  for (const object of objects) {
    if (!isWanted(object)) continue;
    const x = camera.pixelX(object.world[0]);
    const y = camera.pixelY(object.world[1]);
    if (x < -9 || y < -9 || x > camera.width + 9 || y > camera.height + 9) continue;
    const image = images[object.state];
    pen.drawImage(image, Math.round(x * ratio - image.width / 2), Math.round(y * ratio - image.height / 2));
  }
  pen.restore();
}

// Each of `lines` has a shape, a colour, a width and perhaps dashes.
function paintLines(pen, camera, lines) {
  for (const { shape, colour, width, dashes } of lines) strokeShape(pen, camera, shape, colour, width, dashes);
}

// Each of `marks` has a world point, a radius, a colour, a rim and perhaps a label. The later ones lie on top, and a
// label is left out where it would cover that of a later one.
function paintMarks(pen, camera, marks) {
  const placed = marks.map((mark) => ({ ...mark, pixel: camera.pixel(mark.world) }));
  const inView = placed.filter(({ pixel: [x, y] }) => x > -20 && y > -20 && x < camera.width + 20 && y < camera.height + 20);
  for (const { pixel, radius, colour, rim } of inView) paintDisc(pen, pixel, radius, colour, rim, radius > 6 ? 3 : 2);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", strokeStyle: GROUND, lineWidth: 4 });
  pen.fillStyle = "rgb(230 237 245)";
  const taken = [];
  for (const { pixel, radius, label } of inView.reverse().filter((mark) => mark.label)) {
    const [x, y, width] = [pixel[0] + radius + 3, pixel[1] - radius - 7, pen.measureText(label).width];
    if (taken.some((box) => Math.abs(box.y - y) < 14 && x < box.x + box.width + 4 && box.x < x + width + 4)) continue;
    taken.push({ x, y, width });
    pen.strokeText(label, x, y);
    pen.fillText(label, x, y);
  }
}

// The point of a trail that is nearest in time, or null if the trail does not reach to then.
function positionAt(trail, time) {
  if (!trail.length || time < trail[0][0][2]) return null;
  const nearer = (best, point) => (Math.abs(point[2] - time) < Math.abs(best[2] - time) ? point : best);
  return trail.map((line) => line.reduce(nearer)).reduce(nearer);
}

// When an event happened on the trail. A detour is known only some way into it, so for its start this is the time of the
// fix that is nearest to the turn-off, among those since the verdict before.
function timeOnTrail(event, { turn_offs: turnOffs, events, trail }) {
  const [, place] = (beginsDetour(event) && turnOffs.find(([time]) => time === event.time)) || [];
  if (!place) return eventTime(event);
  const since = events.findLast((other) => other.type !== "arrived" && other.time < event.time)?.time ?? -Infinity;
  const candidates = trail.flatMap((line) => line.filter(([, , time]) => since <= time && time <= event.time));
  const distance = ([east, north]) => Math.hypot(nearestCopy(east, place[0]) - place[0], north - place[1]);
  return candidates.length ? candidates.reduce((best, point) => (distance(point) <= distance(best) ? point : best))[2] : event.time;
}

// The [from, to] times of each detour. One that never came back lasts until the next route or the end of the trip.
function detourTimes(object) {
  const { events, left, time } = object;
  const spans = [];
  let since = null;
  for (const event of events) {
    if (event.detour) spans.push([event.detour.started, event.time]);
    if (since !== null && (event.type === "trip" || event.following?.length)) {
      spans.push([since, event.time]);
      since = null;
    }
    if (event.type === "verdict" && beginsDetour(event)) since = timeOnTrail(event, object);
  }
  since ??= left?.time ?? null;
  return since === null ? spans : [...spans, [since, time]];
}

function routeHighlight(route, colour, width) {
  return { shape: route.shape, colour, width, dashes: route.plan_of ? [7, 7] : [] };
}

function stopMarks(route, labelOf) {
  return route.stops.map((stop) => ({ world: toWorld(stop.position), radius: 4, colour: GROUND, rim: WHITE, label: labelOf(stop) }));
}

// The lines and marks that show a selected object. Nearer matches are drawn narrower and on top, so that stretches on
// one street all stay visible.
function objectDrawing(object, routes) {
  const { following, plans, left, eta, trail } = object;
  const matches = object.matches.map((match, rank) => ({ ...match, rank })).filter(({ query }) => routes.has(query)).reverse();
  const named = [...new Set([...plans, ...(left?.previous ?? []), ...following].slice(0, 2 * MAX_NAMES))];
  const own = named.filter((id) => routes.has(id) && !matches.some(({ query }) => query === id));
  const detours = detourTimes(object).flatMap(([from, to]) => trail.map((line) => line.filter(([, , time]) => from <= time && time <= to)));
  const lines = [
    ...own.map((id) => routeHighlight(routes.get(id), following.includes(id) ? STATES[object.state].colour : ROUTE_MARK, 3)),
    ...matches.map(({ query, rank }) => routeHighlight(routes.get(query), rankColour(rank), 2)),
    ...matches.map(({ stretch, rank }) => ({ shape: toShape(stretch), colour: rankColour(rank), width: 9 + 6 * Math.min(rank, 4) })),
    ...detours.map((line) => ({ shape: toShape(line), colour: RED, width: 7 })),
    ...trail.map((line) => ({ shape: toShape(line), colour: WHITE, width: 2 })),
  ];
  const due = new Map(eta?.stops.toReversed().map(({ stop, time }) => [stop, clock(time).slice(0, 5)]));
  const served = routes.get(eta?.query ?? named.at(-1));
  const eventMarks = object.events.flatMap((event) => {
    const [[colour, , label], position] = [describeEvent(event), positionAt(trail, timeOnTrail(event, object))];
    return label && position ? [{ world: toWorld(position), radius: 5, colour, rim: GROUND, label }] : [];
  });
  const itself = { world: toWorld(object.position), radius: 9, colour: STATES[object.state].colour, rim: WHITE };
  return { lines, marks: [...(served ? stopMarks(served, (stop) => due.get(stop.id)) : []), ...eventMarks, itself] };
}

function routeDrawing(route) {
  const ends = [["end", route.line.at(-1)], ["start", route.line[0]]];
  const endMarks = ends.map(([label, position]) => ({ world: toWorld(position), radius: 5, colour: rankColour(0), rim: WHITE, label }));
  const stops = stopMarks(route, (stop) => String(stop.name ?? stop.id).slice(0, 30));
  return { lines: [routeHighlight(route, rankColour(0), 5)], marks: [...stops, ...endMarks] };
}
