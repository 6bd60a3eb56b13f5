// The card of the selected object or route.

const MAX_PROPERTIES = 12;
const NEXT_STOPS = 5;

const link = (kind, id) => element("button", { class: "link", [`data-${kind}`]: id }, id);
const stopName = (route, id) => String(route?.stops.find((stop) => stop.id === id)?.name ?? id);

function links(kind, ids, joint) {
  const shown = ids.slice(0, MAX_NAMES).flatMap((id, at) => [at ? ` ${joint} ` : "", link(kind, id)]);
  return [...shown, ids.length > MAX_NAMES && ` ${joint} ${ids.length - MAX_NAMES} more`];
}

function section(key, title, ...children) {
  return element("section", { "data-key": key, id: key }, element("h3", {}, title), ...children);
}

function propertyLines(route) {
  return Object.entries(route.properties)
    .slice(0, MAX_PROPERTIES)
    .map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`.slice(0, 200));
}

function statusLines({ state, following, plans, left, time, note }) {
  const { label, colour } = STATES[state];
  const along = left?.progress_m === undefined ? "" : `, ${length(left.progress_m)} along`;
  return [
    element("p", { id: "state" }, dot(colour), label, following.length > 0 && ": ", links("route", following, "or")),
    left && element("p", { id: "left" }, "Left ", links("route", left.previous, "and"), ` at ${moment(left.time)}${along}`),
    plans.length > 0 && element("p", { id: "plans" }, "Plan: ", links("route", plans, "and")),
    note && element("p", {}, note),
    small(`Last fix ${stamp(time)} UTC`),
  ];
}

function progressSection({ progress, following }) {
  const bars = progress.map(({ query, progress_m: done, remaining_m: rest, offset_m: offset }) => {
    const beside = following.includes(query) ? "" : `, ${length(offset)} away from it`;
    return element(
      "div",
      { "data-key": query },
      pair(link("route", query), element("span", {}, `${length(done)} of ${length(done + rest)}`)),
      element("progress", { value: done, max: done + rest, "aria-label": "Progress" }),
      small(`${length(rest)} to go${beside}`),
    );
  });
  return bars.length > 0 && section("progress", "Progress", bars);
}

function etaSection({ eta, time }, routes, most) {
  if (!eta) return null;
  const stopRow = ({ stop, time: due }) => {
    const when = element("time", {}, `${clock(due)}, in ${duration(Math.max(due - time, 0))}`);
    return element("li", { "data-key": stop, class: "stop" }, pair(stopName(routes.get(eta.query), stop), when));
  };
  const delay = eta.delay_s === undefined ? "" : `, ${duration(Math.abs(eta.delay_s))} ${eta.delay_s < 0 ? "early" : "late"}`;
  const rows = firstRows(eta.stops, stopRow, most - LIST_STEP + NEXT_STOPS, "card");
  const skipped = eta.skipped?.map(({ stop }) => stopName(routes.get(eta.query), stop));
  const notes = [eta.trip && `Trip ${eta.trip}${delay}`, skipped && `Skipped on a detour: ${listed(skipped, "and")}`];
  return section("etas", "Next stops", notes.map((note) => note && small(note)), element("ul", {}, rows));
}

// An object may follow a route that is no match, as when its fixes are so sparse that its track cuts corners.
function matchSection({ matches, reported, following }, routes) {
  if (!matches.length) {
    return !following.length && reported !== undefined && small("No route is near its latest track.");
  }
  const cards = matches.map((match, rank) =>
    element(
      "div",
      { class: "match", "data-key": match.query, style: `border-color: ${rankColour(rank)}` },
      pair(link("route", match.query), element("span", {}, length(match.distance_m))),
      routes.get(match.query)?.names.slice(0, 1).map((name) => small(name)),
      small(`${length(match.start_m)} to ${length(match.progress_m)}, similarity ${match.similarity.toFixed(2)}`),
    ),
  );
  return section("matches", `Nearest routes at ${clock(reported)}`, cards);
}

function eventSection(object, routes, most) {
  const eventRow = (event) => {
    const named = event.type === "arrived" ? { ...event, stop: stopName(routes.get(event.query), event.stop) } : event;
    const [[colour, text], time] = [describeEvent(named), eventTime(event)];
    const action = { "data-time": timeOnTrail(event, object), title: "Show where" };
    return row(`${time} ${text}`, action, dot(colour), text, small(moment(time)));
  };
  const ordered = object.events.toSorted((a, b) => eventTime(a) - eventTime(b));
  const rows = firstRows(given.stored ? ordered : ordered.reverse(), eventRow, most, "card");
  return rows.length > 0 && section("events", "Events", element("ul", {}, rows));
}

function objectCard(object, routes, most) {
  const sections = [progressSection(object), etaSection(object, routes, most), matchSection(object, routes)];
  return [...statusLines(object), ...sections, eventSection(object, routes, most)];
}

function routeCard(route, vehicles, alsoHere, most) {
  const vehicleRow = ({ id, state, on_detour: onDetour, progress_m: along }) => {
    const place = along !== undefined && element("time", {}, length(along));
    return objectRow(id, STATES[state].colour, place, onDetour && "on a detour");
  };
  const rows = firstRows(vehicles, vehicleRow, most, "card");
  const title = `${counted(vehicles.length, OBJECT_NOUN)} ${given.stored ? "followed it" : "on it"}`;
  const kind = route.plan_of ? ["Plan of ", ...links("object", route.plan_of, "and")] : "Route";
  return [
    element("p", {}, kind, `, ${length(route.length_m)}`, route.stops.length > 0 && `, ${counted(route.stops.length, "stop")}`),
    ...propertyLines(route).map((line) => small(line)),
    alsoHere.length > 0 && element("p", { id: "also" }, "Also here: ", alsoHere.flatMap((id) => [link("route", id), " "])),
    section("vehicles", title, element("ul", {}, rows)),
  ];
}

function showCard(name, parts) {
  byId("selected").hidden = name === null;
  document.body.classList.toggle("has-selection", name !== null);
  byId("name").textContent = name;
  update(byId("detail"), parts.filter(Boolean));
}
