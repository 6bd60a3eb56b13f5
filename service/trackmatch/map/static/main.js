// Keeps the lists, the card, the canvas and the address in step with the data and with what the user chooses.

const REFRESH_MS = 500;
const POINTER_REST_MS = 2000; // a list stays as it is for this long after the pointer has moved over it
const OBJECT_DEFAULTS = { following: [], plans: [], progress: [], matches: [], events: [], turn_offs: [] };

const data = { routesVersion: null, routes: new Map(), objects: [], events: [], routeCount: 0, detail: null };
// `selection` is null, or has a `kind` (object or route) and an `id`. `state` is the one whose objects are listed.
const chosen = { selection: null, state: null, most: { list: LIST_STEP, card: LIST_STEP } };
let listHeldUntil = 0;

const canvas = new MapCanvas({
  onPick({ object, routes: [route, ...others] }) {
    const alsoHere = others.slice(0, LIST_STEP).map(({ id }) => id);
    select(object ? { kind: "object", id: object.id } : route ? { kind: "route", id: route.id, alsoHere } : null);
  },
  onSettle: () => canvas.isSteered && history.replaceState(null, "", address()),
  onResize: () => canvas.isSteered || fitAll(false),
});

function address() {
  const [parts, { x, y, scale }] = [new URLSearchParams(), canvas.camera];
  if (chosen.selection) parts.set(chosen.selection.kind, chosen.selection.id);
  if (chosen.state) parts.set("state", chosen.state);
  const view = [x, y].map((value) => +value.toPrecision(10)).concat(+scale.toPrecision(5)).join("_");
  if (canvas.isSteered) parts.set("view", view);
  return `#${parts}`;
}

function followAddress() {
  const parts = new URLSearchParams(location.hash.slice(1));
  const kind = ["object", "route"].find((name) => parts.has(name));
  const view = parts.get("view")?.split("_").map(Number) ?? [];
  const hasView = view.length === 3 && view.every(Number.isFinite);
  if (hasView) canvas.steer(() => canvas.camera.moveTo(...view));
  chosen.state = Object.hasOwn(STATES, parts.get("state")) ? parts.get("state") : null;
  setSelection(kind ? { kind, id: parts.get(kind), toFit: !hasView } : null);
}

function showNotice(text, isStale) {
  byId("notice").hidden = !text;
  if (byId("notice").textContent !== (text || "")) byId("notice").textContent = text || "";
  document.body.classList.toggle("stale", isStale);
}

function showFailure(error) {
  showNotice(error instanceof LoadError ? error.message : `The page has failed: ${error.message}`, true);
  if (!(error instanceof LoadError)) reportError(error);
}

function withShape(route) {
  const isName = ([key, value]) => /name|headsign/i.test(key) && ["string", "number"].includes(typeof value);
  const names = Object.entries(route.properties).filter(isName).map(([, value]) => String(value));
  return { ...route, names, shape: toShape(route.line) };
}

// The selection's routes include plans that the server sends only when they are needed.
function knownRoutes() {
  const extra = data.detail?.extra_routes ?? [];
  return extra.length ? new Map([...data.routes, ...extra.map((route) => [route.id, withShape(route)])]) : data.routes;
}

// One wild fix must not shrink the routes to a speck, so objects count only when asked for or alone.
function fitAll(withObjects) {
  const routes = canvas.backdrop.routes.map((route) => route.shape);
  const objects = withObjects || !routes.length ? data.objects.map((object) => toShape([object.position])) : [];
  canvas.fit(routes.concat(objects));
}

function showLists() {
  const text = byId("search").value.trim();
  if (text) showFound(text, data.objects, canvas.backdrop.routes, chosen.most.list);
  else if (chosen.state) showInState(chosen.state, data.objects, chosen.most.list);
  else if (given.of_trips) showRoutes(canvas.backdrop.routes, chosen.most.list);
  else showEvents(data.events);
}

function showSelection() {
  const [{ selection, state }, { detail }, routes] = [chosen, data, knownRoutes()];
  const route = selection?.kind === "route" && detail && routes.get(selection.id);
  let [drawing, parts] = [{ lines: [], marks: [] }, []];
  canvas.isFaint = (object) => state !== null && object.state !== state;
  if (route) {
    const vehicles = new Set(detail.vehicles.map(({ id }) => id));
    [drawing, parts] = [routeDrawing(route), routeCard(route, detail.vehicles, selection.alsoHere ?? [], chosen.most.card)];
    canvas.isFaint = (object) => !vehicles.has(object.id);
  } else if (selection?.kind === "object" && detail) {
    [drawing, parts] = [objectDrawing(detail, routes), objectCard(detail, routes, chosen.most.card)];
    if (data.objects.length > 300) canvas.isFaint = () => true;
  } else if (selection?.isLoaded) {
    parts = [small(`There is no such ${selection.kind === "route" ? "route" : OBJECT_NOUN} on the map now.`)];
  }
  showCard(selection?.id ?? null, parts);
  showCounts(data.objects, data.routeCount, state);
  canvas.drawing = drawing;
  canvas.redraw();
}

// A selected object is kept in view, unless the user has moved the map away from it.
function aimAtSelection(before) {
  const [{ selection }, { detail }] = [chosen, data];
  if (!detail) return;
  if (selection.toFit) {
    const trail = given.stored ? detail.trail : detail.trail?.slice(-1);
    const lines = selection.kind === "route" ? [] : [[detail.position], ...trail, ...detail.matches.map(({ stretch }) => stretch)];
    const route = knownRoutes().get(selection.kind === "route" ? selection.id : (detail.eta?.query ?? detail.plans[0]));
    selection.toFit = false;
    canvas.steer(() => canvas.fit([...lines.map(toShape), ...(route ? [route.shape] : [])]));
  } else if (selection.kind === "object" && !canvas.shows(toWorld(detail.position), 0.5)) {
    const hasMoved = before && String(before.position) !== String(detail.position);
    if (!before || (hasMoved && canvas.shows(toWorld(before.position), 0))) canvas.steer(() => canvas.centre(toWorld(detail.position)));
  }
}

async function refreshSelection() {
  const { selection } = chosen;
  if (data.routesVersion === null) return;
  const detail = selection && (await load(selection.kind, selection.id));
  if (selection !== chosen.selection) return;
  const before = data.detail;
  data.detail = detail && selection.kind === "object" ? { ...OBJECT_DEFAULTS, ...detail } : detail;
  if (selection) selection.isLoaded = true;
  showSelection();
  aimAtSelection(before);
}

function setSelection(selection) {
  Object.assign(chosen, { selection, most: { ...chosen.most, card: LIST_STEP } });
  data.detail = null;
  showSelection();
  showLists();
  byId("selected").scrollTop = 0;
  refreshSelection().catch(showFailure);
}

function select(selection) {
  if (!selection && !chosen.selection) return;
  setSelection(selection);
  history.pushState(null, "", address());
}

async function refreshRoutes() {
  const { version, routes, tiles } = await load("routes");
  const shaped = routes.map(withShape).sort((a, b) => naturalOrder(a.id, b.id));
  Object.assign(data, { routesVersion: version, routes: new Map(shaped.map((route) => [route.id, route])) });
  if (tiles && !canvas.backdrop.tiles) {
    const onError = () => (byId("credit").textContent = "Some tiles did not load: check --tiles.");
    canvas.backdrop.tiles = new TileLayer(tiles.url, () => canvas.setBackdrop({}), onError);
    byId("credit").textContent = tiles.credit;
  }
  canvas.setBackdrop({ routes: shaped });
}

async function refresh() {
  const overview = await load("overview");
  const hasNewRoutes = overview.routes_version !== data.routesVersion;
  const hasFirstObjects = !data.objects.length && overview.objects.length > 0;
  if (hasNewRoutes) await refreshRoutes();
  const objects = overview.objects.map(([id, east, north, state, route, leftAt]) => {
    return { id, position: [east, north], world: toWorld([east, north]), state, route, leftAt };
  });
  canvas.objects = objects.sort((a, b) => STATES[a.state].layer - STATES[b.state].layer);
  Object.assign(data, { objects, events: overview.events, routeCount: overview.route_count });
  if ((hasNewRoutes || hasFirstObjects) && !canvas.isSteered) fitAll(false);
  showNotice(overview.problem || (!objects.length && !given.stored && "Waiting for points."), Boolean(overview.problem));
  const isListInUse = performance.now() < listHeldUntil || byId("lists").matches(":active");
  if (!isListInUse || hasFirstObjects) showLists();
  await refreshSelection();
}

// A large fleet is asked for less often, so that neither the page nor the server spends its time on it.
async function keepRefreshing() {
  if (!document.hidden) await refresh().catch(showFailure);
  setTimeout(keepRefreshing, Math.max(REFRESH_MS, data.objects.length / 10));
}

function act({ object, route, state, time, more }) {
  if (object !== undefined) select({ kind: "object", id: object, toFit: true });
  if (route !== undefined) select({ kind: "route", id: route, toFit: true });
  if (time !== undefined) {
    const position = positionAt(data.detail.trail, Number(time));
    if (position) canvas.steer(() => canvas.centre(toWorld(position)));
  }
  if (state !== undefined) {
    chosen.state = state === chosen.state ? null : state;
    chosen.most.list = LIST_STEP;
    byId("search").value = "";
    byId("lists").scrollTop = 0;
    history.replaceState(null, "", address());
  }
  if (more !== undefined) chosen.most[more] += 4 * LIST_STEP;
  if (state !== undefined || more !== undefined) {
    showLists();
    showSelection();
  }
}

document.addEventListener("click", ({ target }) => act(target.closest("button")?.dataset ?? {}));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.target.value) select(null);
  if (event.key === "/" && !event.target.matches("input")) {
    event.preventDefault();
    byId("search").focus();
  }
});
byId("search").addEventListener("input", () => {
  chosen.most.list = LIST_STEP;
  byId("lists").scrollTop = 0;
  showLists();
});
byId("search").addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" && target.value.trim()) byId("list").querySelector("button")?.click();
});
for (const type of ["pointermove", "pointerdown"]) {
  byId("lists").addEventListener(type, () => (listHeldUntil = performance.now() + POINTER_REST_MS));
}
byId("fit").addEventListener("click", () => canvas.steer(() => fitAll(true)));
byId("zoom-in").addEventListener("click", () => canvas.steer(() => canvas.camera.zoom(2)));
byId("zoom-out").addEventListener("click", () => canvas.steer(() => canvas.camera.zoom(0.5)));
byId("close").addEventListener("click", () => select(null));
addEventListener("popstate", followAddress);

if (given.of_trips) {
  const trails = given.stored.objects.flatMap(({ trail, state }) => trail.map((line) => ({ shape: toShape(line), state })));
  canvas.setBackdrop({ trails: trails.sort((a, b) => STATES[a.state].layer - STATES[b.state].layer) });
}
followAddress();
if (given.stored) refresh().catch(showFailure);
else keepRefreshing();
