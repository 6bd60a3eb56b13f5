// The side panel: the counts, and one list, which has search results, the objects in a state, or the latest events.
// A button says in a data attribute what a click on it selects, and main.js acts on that.

const LIST_STEP = 50;
const ROUTE_MARK = "rgb(160 180 210)";

function row(key, action, ...children) {
  return element("li", { "data-key": key }, element("button", action, ...children));
}

const noteRow = (text) => element("li", {}, small(text));

function objectRow(id, colour, aside, note, key = id) {
  return row(`object ${key}`, { "data-object": id }, pair([dot(colour), element("b", {}, id)], aside), note && small(note));
}

function statusRow({ id, state, route, leftAt }) {
  const { label, colour } = STATES[state];
  const note = leftAt === null ? (route === null ? label : `${label}: ${route}`) : `left ${route} at ${moment(leftAt)}`;
  return objectRow(id, colour, null, note);
}

function routeRow(route) {
  const title = [dot(ROUTE_MARK, "line"), element("b", {}, route.id)];
  return row(`route ${route.id}`, { "data-route": route.id }, title, small(route.names.join(", ") || "Route"));
}

// The first `most` items, and a button for more that says how many are left out.
function firstRows(items, toRow, most, list) {
  const more = `Showing ${whole(most)} of ${whole(items.length)}. Show more`;
  const rest = items.length > most ? [row("more", { "data-more": list, class: "link" }, more)] : [];
  return [...items.slice(0, most).map(toRow), ...rest];
}

// Exact hits come first, then those that start with the text. Among equals, routes come before objects.
function search(text, objects, routes) {
  const wanted = text.toLowerCase();
  const rankOf = (name) => (name === wanted ? 0 : name.startsWith(wanted) ? 1 : name.includes(wanted) ? 2 : Infinity);
  const hits = [...routes, ...objects].map((item) => {
    const rank = Math.min(...[item.id, ...(item.names ?? [])].map((name) => rankOf(name.toLowerCase())));
    return { item, rank: 2 * rank + (item.state ? 1 : 0) };
  });
  const found = hits.filter(({ rank }) => rank < Infinity);
  return found.sort((a, b) => a.rank - b.rank || naturalOrder(a.item.id, b.item.id)).map(({ item }) => item);
}

function showList(title, rows, ifEmpty) {
  byId("list-title").textContent = title;
  update(byId("list"), rows.length ? rows : [noteRow(ifEmpty)]);
}

function showFound(text, objects, routes, most) {
  const found = search(text, objects, routes);
  const rows = firstRows(found, (item) => (item.state ? statusRow(item) : routeRow(item)), most, "list");
  showList(`${whole(found.length)} found`, rows, `No ${OBJECT_NOUN} or route has that in its id or name.`);
}

function showInState(state, objects, most) {
  const chosen = objects.filter((object) => object.state === state).sort((a, b) => naturalOrder(a.id, b.id));
  showList(`${STATES[state].label}: ${whole(chosen.length)}`, firstRows(chosen, statusRow, most, "list"), "None.");
}

function showRoutes(routes, most) {
  showList("Routes", firstRows(routes, routeRow, most, "list"), "None.");
}

function showEvents(events) {
  const rows = events.map((event) => {
    const [colour, text] = describeEvent(event);
    const key = JSON.stringify([event.id, event.time, text]);
    return objectRow(event.id, colour, element("time", {}, moment(event.time)), text, key);
  });
  showList(`${given.stored ? "Last" : "Recent"} events (UTC)`, rows, "None yet.");
}

function showCounts(objects, routeCount, listedState) {
  byId("summary").textContent = `${counted(objects.length, OBJECT_NOUN)}, ${counted(routeCount, "route")}`;
  const buttons = Object.entries(STATES).map(([state, { label, colour }]) => {
    const count = objects.reduce((sum, object) => sum + (object.state === state), 0);
    const attributes = { "data-state": state, "aria-pressed": state === listedState, title: "List them" };
    return element("button", attributes, element("b", {}, whole(count)), dot(colour), label);
  });
  update(byId("counts"), buttons);
}
