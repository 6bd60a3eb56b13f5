// Wording, and building elements. Ids and properties reach the page only as text nodes and attribute values.

const given = JSON.parse(document.getElementById("given").textContent);

const GREEN = "rgb(45 212 167)";
const YELLOW = "rgb(250 204 60)";
const RED = "rgb(255 92 92)";
const BLUE = "rgb(110 140 235)";
const GREY = "rgb(132 148 168)";
const RANK_COLOURS = ["rgb(77 163 255)", "rgb(214 122 255)", "rgb(255 157 77)", "rgb(120 226 245)", "rgb(255 150 200)"];
// Dots of a higher `layer` are drawn on top, so that what needs attention is not covered.
const STATES = given.of_trips
  ? { usual: { label: "Usual", colour: GREEN, layer: 0 }, unusual: { label: "Unusual", colour: RED, layer: 1 } }
  : {
      following: { label: "Following", colour: GREEN, layer: 2 },
      ambiguous: { label: "Ambiguous", colour: YELLOW, layer: 3 },
      off_route: { label: "Off route", colour: RED, layer: 4 },
      finished: { label: "Finished", colour: BLUE, layer: 1 },
      no_route: { label: "No route", colour: GREY, layer: 0 },
    };
const OBJECT_NOUN = given.of_trips ? "trip" : "object";
const MAX_NAMES = 4;

const byId = (id) => document.getElementById(id);
const rankColour = (rank) => RANK_COLOURS[rank % RANK_COLOURS.length];
const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const duration = (seconds) => (seconds < 120 ? `${Math.round(seconds)} s` : `${Math.round(seconds / 60)} min`);
const stamp = (seconds) => new Date(seconds * 1000).toJSON()?.slice(0, -5).replace("T", " ") ?? String(seconds);
const clock = (seconds) => stamp(seconds).slice(-8);
const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;

// Only a live page leaves the date out, and only for today.
function moment(seconds) {
  const isToday = stamp(seconds).slice(0, 10) === stamp(Date.now() / 1000).slice(0, 10);
  return isToday && !given.stored ? clock(seconds) : stamp(seconds);
}

function listed(names, joint) {
  const more = names.length > MAX_NAMES ? ` ${joint} ${names.length - MAX_NAMES} more` : "";
  return names.slice(0, MAX_NAMES).join(more ? ", " : ` ${joint} `) + more;
}

function length(metres) {
  const rounded = (value, digits) => value.toLocaleString("en", { maximumSignificantDigits: digits });
  if (!given.curved) return rounded(metres, 5);
  return metres < 1000 ? `${rounded(metres, metres < 10 ? 1 : 3)} m` : `${rounded(metres / 1000, 3)} km`;
}

const beginsDetour = (event) => event.reason === "detour" || (event.change === "left" && !event.reason);

// The colour, the sentence, and the one word that marks it on a trail.
function describeEvent(event) {
  if (event.type === "arrived") return [GREY, `arrived at ${event.stop}`, null];
  if (event.type === "completed") return [BLUE, `completed ${event.query} in ${duration(event.elapsed_s)}`, "completed"];
  if (event.type === "trip") {
    const nearest = event.matches.length ? `, most like ${event.matches[0].query}` : "";
    return [GREY, `ended a trip of ${length(event.length_m)}${nearest}`, null];
  }
  const [previous, following] = [listed(event.previous, "and"), listed(event.following, "or")];
  if (event.detour) {
    const { query, length_m: way, max_offset_m: offset } = event.detour;
    return [GREEN, `came back to ${query} after a detour of ${length(way)}, up to ${length(offset)} away`, "came back"];
  }
  const onward = following && ` for ${following}`;
  const along = event.progress_m === undefined ? "" : `, ${length(event.progress_m)} along`;
  if (beginsDetour(event)) return [RED, `left ${previous}${onward}${along}`, "left"];
  if (event.reason === "finished") return [BLUE, `finished ${previous}${following && `, now on ${following}`}`, "finished"];
  if (event.reason === "removed") return [GREY, `lost ${previous}: removed or no longer valid`, null];
  const [verb, mark] = { joined: ["joined", "joined"], switched: ["switched to", "switched"], refined: ["now on"] }[event.change];
  return [event.following.length > 1 ? YELLOW : GREEN, `${verb} ${following}`, mark];
}

// The time at which it happened, which for these two is before the fix that showed it.
function eventTime(event) {
  return event.type === "completed" ? event.started + event.elapsed_s : (event.arrived ?? event.time);
}

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat(2).filter(Boolean));
  return made;
}

const small = (...children) => element("small", {}, ...children);
const pair = (left, right) => element("span", { class: "pair" }, element("span", {}, left), right);
const dot = (colour, shape = "") => element("span", { class: `dot ${shape}`, style: `background: ${colour}` });

// Makes `parent` hold `children`, but keeps each element that is already there, so that it keeps the focus, a click
// in progress and selected text. Elements are told apart by `data-key`, or else by their order.
function update(parent, children) {
  const keysOf = (nodes) => {
    const seen = new Map();
    return nodes.map((node) => {
      const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      return `${seen.get(kind)} ${kind}`;
    });
  };
  const [present, keys, focused] = [[...parent.childNodes], keysOf(children), document.activeElement];
  const [old, wanted] = [new Map(keysOf(present).map((key, at) => [key, present[at]])), new Set(keys)];
  for (const [key, node] of old) if (!wanted.has(key)) node.remove();
  let next = parent.firstChild;
  children.forEach((child, at) => {
    const node = old.get(keys[at]) ?? child;
    if (!node.isEqualNode(child)) copyInto(node, child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  });
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

function copyInto(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = model.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) node.setAttribute(name, value);
  update(node, [...model.childNodes]);
}
