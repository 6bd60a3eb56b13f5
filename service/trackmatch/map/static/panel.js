// The text beside the map. Ids and properties reach the page only through element(), which makes text nodes.

const given = JSON.parse(document.getElementById("given").textContent);

const STATES = {
  following: { label: "Following", colour: [45, 212, 167] },
  ambiguous: { label: "Ambiguous", colour: [250, 204, 60] },
  off_route: { label: "Off route", colour: [255, 92, 92] },
  no_verdict: { label: "No verdict", colour: [132, 148, 168] },
};
const RANK_COLOURS = [[77, 163, 255], [214, 122, 255], [255, 157, 77], [120, 226, 245], [255, 150, 200]];
const MAX_FOUND = 8;
const MAX_NAMES = 4;
const MAX_PROPERTIES = 8;

const NO_REPORT = "No route has been reported near it.";
const NO_MATCH = "None was within max_distance of its latest track, which may cut corners between fixes.";

const byId = (id) => document.getElementById(id);
const css = (colour) => `rgb(${colour.join(" ")})`;
const rankColour = (rank) => RANK_COLOURS[rank % RANK_COLOURS.length];
const number = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const duration = (seconds) => (seconds < 120 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`);
const stamp = (seconds) => new Date(seconds * 1000).toJSON()?.slice(0, -5).replace("T", " ") ?? String(seconds);
const clock = (seconds) => stamp(seconds).slice(-8);
const followedBy = (detail) => (detail.state === "no_verdict" ? [] : detail.following);

function listed(names, joint) {
  const more = names.length > MAX_NAMES ? ` ${joint} ${names.length - MAX_NAMES} more` : "";
  return names.slice(0, MAX_NAMES).join(more ? ", " : ` ${joint} `) + more;
}

function length(metres) {
  if (!given.curved) return metres.toLocaleString("en", { maximumSignificantDigits: 5 });
  return metres < 1000 ? `${number(metres)} m` : `${number(metres / 1000)} km`;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function dot(colour) {
  return element("span", { className: "dot", style: `background: ${css(colour)}` });
}

// Leaves an unchanged part alone, so that it keeps its focus and selected text.
function fill(id, children) {
  const old = byId(id).children;
  const same = old.length === children.length && children.every((child, at) => child.isEqualNode(old[at]));
  if (!same) byId(id).replaceChildren(...children);
}

function objectRow(id, colour, ...rest) {
  return element("li", {}, element("button", { value: id }, dot(colour), element("b", {}, id), ...rest));
}

function propertyLines(route) {
  return Object.entries(route?.properties ?? {})
    .slice(0, MAX_PROPERTIES)
    .map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`.slice(0, 200));
}

function describeEvent(event) {
  if (event.type === "completed") {
    return [RANK_COLOURS[0], `completed ${event.query} in ${duration(event.elapsed_s)}`];
  }
  if (event.type === "trip") return [STATES.no_verdict.colour, `ended a trip of ${length(event.length_m)}`];
  if (event.change === "left") return [STATES.off_route.colour, `left ${listed(event.previous, "and")}`];
  const verb = { joined: "joined", switched: "switched to", refined: "now on" }[event.change];
  const state = event.following.length > 1 ? STATES.ambiguous : STATES.following;
  return [state.colour, `${verb} ${listed(event.following, "or")}`];
}

function showEvents(events) {
  const rows = events.map((event) => {
    const [colour, text] = describeEvent(event);
    return objectRow(event.id, colour, element("time", { title: stamp(event.time) }, clock(event.time)), element("small", {}, text));
  });
  fill("events", rows);
}

function makeLegend() {
  const buttons = Object.entries(STATES).map(([state, { label, colour }]) => {
    const properties = { value: state, title: "Show or hide", ariaPressed: "true" };
    return element("button", properties, element("b", { id: state }, "0"), dot(colour), label);
  });
  fill("legend", buttons);
}

function showCounts(objects, routeCount) {
  byId("summary").textContent = `${counted(objects.length, "object")}, ${counted(routeCount, "route")}`;
  for (const state in STATES) {
    byId(state).textContent = objects.filter((object) => object.state === state).length.toLocaleString("en");
  }
}

function showFound(objects) {
  const wanted = byId("search").value.trim().toLowerCase();
  const found = wanted ? objects.filter((object) => object.id.toLowerCase().includes(wanted)) : [];
  found.sort((a, b) => a.id.length - b.id.length);
  const rows = found.slice(0, MAX_FOUND).map((object) => objectRow(object.id, STATES[object.state].colour));
  fill("found", wanted && !found.length ? [element("li", {}, element("small", {}, "No object has that id."))] : rows);
}

function showNotice(text) {
  Object.assign(byId("notice"), { hidden: !text, textContent: text });
}

function matchCard(match, rank, route) {
  const title = element("header", {}, element("b", {}, match.query), element("span", {}, length(match.distance_m)));
  const stretch = `${length(match.start_m)} to ${length(match.progress_m)}, similarity ${match.similarity.toFixed(2)}`;
  const lines = [stretch, ...propertyLines(route)].map((line) => element("small", {}, line));
  return element("div", { className: "match", style: `border-color: ${css(rankColour(rank))}` }, title, ...lines);
}

function showDetail(id, detail, routes) {
  byId("selected").hidden = id === null;
  byId("name").textContent = id;
  if (!detail) return fill("detail", [element("small", {}, "This object is not on the map.")]);
  const { label, colour } = STATES[detail.state];
  const names = listed(followedBy(detail), "or");
  const parts = [
    element("p", {}, dot(colour), names ? `${label}: ${names}` : label),
    element("small", {}, `Last fix ${stamp(detail.time)} UTC`),
  ];
  if (detail.trip) {
    const nearest = detail.trip.matches.length ? `, most like ${detail.trip.matches[0].query}` : "";
    parts.push(element("small", {}, `Ended a trip of ${length(detail.trip.length_m)}${nearest}`));
  }
  if (detail.reported !== null) parts.push(element("h3", {}, `Nearest routes at ${clock(detail.reported)}`));
  parts.push(...detail.matches.map((match, rank) => matchCard(match, rank, routes.get(match.query))));
  if (!detail.matches.length) parts.push(element("small", {}, detail.reported === null ? NO_REPORT : NO_MATCH));
  fill("detail", parts);
}
