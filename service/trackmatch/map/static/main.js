// Keeps the page in step with its data, which a file holds and a live page asks its server for.

const REFRESH_MS = 500;
const DRAWING_ORDER = ["no_verdict", "following", "ambiguous", "off_route"]; // what needs attention lies on top

const shown = { routesVersion: null, routes: indexRoutes([]), objects: [], selected: null, detail: null };
const hiddenStates = new Set();
const canvas = new Canvas(select);

async function load(part, id) {
  if (!given.stored) return (await fetch(id === undefined ? part : `${part}?${new URLSearchParams({ id })}`)).json();
  return id === undefined ? given.stored[part] : given.stored.details.find((detail) => detail.id === id);
}

function showNoAnswer() {
  showNotice("The map's server does not answer. Trying again.");
}

function draw() {
  const states = DRAWING_ORDER.filter((state) => !hiddenStates.has(state));
  const visible = states.flatMap((state) => shown.objects.filter((object) => object.state === state));
  canvas.draw(shown.routes, visible, shown.detail);
}

async function refreshDetail() {
  const id = shown.selected;
  const detail = id === null ? null : await load("detail", id);
  if (id !== shown.selected) return;
  shown.detail = detail;
  showDetail(id, detail, shown.routes.byId);
  draw();
}

async function select(id) {
  shown.selected = id;
  await refreshDetail().catch(showNoAnswer);
}

async function selectAndShow({ target }) {
  const row = target.closest("button");
  if (!row) return;
  await select(row.value);
  if (!shown.detail) return;
  const { position, trail, matches } = shown.detail;
  canvas.isSteered = true;
  canvas.fit([position, ...(trail.at(-1) ?? []), ...matches.flatMap((match) => match.stretch)]);
}

// One wild fix must not shrink the routes to a speck, so objects count only when asked for or alone.
function fitAll(withObjects) {
  const onRoutes = shown.routes.list.flatMap((route) => route.line);
  canvas.fit(withObjects || !onRoutes.length ? onRoutes.concat(shown.objects.map((o) => o.position)) : onRoutes);
}

async function refresh() {
  const overview = await load("overview");
  const hasNewRoutes = overview.routes_version !== shown.routesVersion;
  const hasFirstObjects = !shown.objects.length && overview.objects.length > 0;
  if (hasNewRoutes) {
    const { version, routes } = await load("routes");
    Object.assign(shown, { routesVersion: version, routes: indexRoutes(routes) });
  }
  shown.objects = overview.objects.map(([id, east, north, state]) => ({ id, position: [east, north], state }));
  if ((hasNewRoutes || hasFirstObjects) && !canvas.isSteered) fitAll(false);
  const full = overview.is_full && `The map is full: it shows the first ${counted(shown.objects.length, "object")}.`;
  showNotice(overview.problem || full || (!shown.objects.length && !given.stored && "Waiting for points."));
  showCounts(shown.objects, shown.routes.list.length);
  showEvents(overview.events);
  showFound(shown.objects);
  await refreshDetail();
}

async function keepRefreshing() {
  if (!document.hidden) await refresh().catch(showNoAnswer);
  setTimeout(keepRefreshing, REFRESH_MS);
}

function toggleState({ target }) {
  const button = target.closest("button");
  if (!button) return;
  if (!hiddenStates.delete(button.value)) hiddenStates.add(button.value);
  button.ariaPressed = !hiddenStates.has(button.value);
  draw();
}

makeLegend();
byId("credit").textContent = given.tiles?.credit ?? "";
byId("legend").onclick = toggleState;
byId("events").onclick = byId("found").onclick = selectAndShow;
byId("search").oninput = () => showFound(shown.objects);
byId("search").onkeydown = ({ key }) => key === "Enter" && byId("found").querySelector("button")?.click();
byId("fit").onclick = () => fitAll(true);
byId("close").onclick = () => select(null);
document.onkeydown = ({ key }) => key === "Escape" && select(null);
given.stored ? refresh() : keepRefreshing();
