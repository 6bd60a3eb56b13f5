// The map itself, drawn by deck.gl: Web Mercator for latitudes and longitudes, and a plain plane for x and y.

const ROUTE = given.tiles ? [160, 180, 210] : [72, 92, 118];
const THIN_ROUTE = given.tiles ? ROUTE : [104, 128, 160];
const WHITE = [255, 255, 255];
const MARGIN_PX = 50;
const MAX_LATITUDE = 85;
const PLANAR_ZOOMS = { minZoom: -35, maxZoom: 30 };
const MOST_THICK_LEGS = 1000;
const PLACED = given.curved ? {} : { coordinateSystem: deck.COORDINATE_SYSTEM.CARTESIAN };
const LINES = { ...PLACED, wrapLongitude: given.curved, widthUnits: "pixels", capRounded: true, jointRounded: true };

const stateColour = (object) => STATES[object.state].colour;

function extent(values) {
  return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
}

// The narrower of the two ways round, so that a scene across the date line is not shown as the whole world.
function longitudeExtent(longitudes) {
  const [plain, turned] = [extent(longitudes), extent(longitudes.map((lon) => (lon < 0 ? lon + 360 : lon)))];
  return turned[1] - turned[0] < plain[1] - plain[0] - 1e-6 ? turned : plain;
}

function viewOf(positions, width, height, padding) {
  const [easts, norths] = [0, 1].map((axis) => positions.map((position) => position[axis]));
  const [south, north] = extent(norths);
  if (!given.curved) {
    const [west, east] = extent(easts);
    const [across, up] = [width - padding.left - padding.right, height - padding.top - padding.bottom];
    const perPixel = Math.max((east - west) / across, (north - south) / up) || 1;
    const x = (west + east + (padding.right - padding.left) * perPixel) / 2;
    const y = (south + north - (padding.bottom - padding.top) * perPixel) / 2;
    return { target: [x, y, 0], zoom: -Math.log2(perPixel), ...PLANAR_ZOOMS };
  }
  const [west, east] = longitudeExtent(easts);
  const drawable = (lat) => Math.max(-MAX_LATITUDE, Math.min(MAX_LATITUDE, lat));
  const corners = [[west, drawable(south)], [east, drawable(north)]];
  const fitted = new deck.WebMercatorViewport({ width, height }).fitBounds(corners, { padding, maxZoom: 17 });
  return { longitude: ((fitted.longitude + 540) % 360) - 180, latitude: fitted.latitude, zoom: fitted.zoom };
}

function tileLayer() {
  return new deck.TileLayer({
    id: "tiles",
    data: given.tiles.url,
    maxZoom: 19,
    tileSize: 256,
    opacity: 0.07,
    onTileError: () => (byId("credit").textContent = "Some tiles did not load: check --tiles."),
    renderSubLayers: (props) =>
      new deck.BitmapLayer(props, { data: null, image: props.data, bounds: props.tile.boundingBox.flat() }),
  });
}

// A leg that several routes share is drawn once.
function legEndsOf(list) {
  const [legEnds, seen] = [[], new Set()];
  for (const route of list) {
    route.line.slice(1).forEach((end, at) => {
      const start = route.line[at];
      const leg = [start, end].sort().join();
      if (seen.has(leg)) return;
      seen.add(leg);
      // A leg across the date line is drawn on past it from both ends, and not back round the world.
      const turn = given.curved ? 360 * Math.round((end[0] - start[0]) / 360) : 0;
      const ends = turn ? [start, [end[0] - turn, end[1]], [start[0] + turn, start[1]], end] : [start, end];
      legEnds.push(...ends.map((position) => ({ route, position })));
    });
  }
  return legEnds;
}

// The routes by id, and the ends of their legs if those are too many to draw thick.
function indexRoutes(list) {
  const isThin = list.reduce((legs, route) => legs + route.line.length - 1, 0) > MOST_THICK_LEGS;
  return { list, legEnds: isThin ? legEndsOf(list) : null, byId: new Map(list.map((route) => [route.id, route])) };
}

function routeLayer({ list, legEnds }) {
  if (legEnds) {
    return new MarkLayer({ ...PLACED, id: "legs", data: legEnds, paired: true, pickable: true, getColor: THIN_ROUTE });
  }
  return new deck.PathLayer({
    ...LINES,
    id: "routes",
    data: list,
    pickable: true,
    getPath: (route) => route.line,
    getColor: ROUTE,
    getWidth: 2.5,
  });
}

// Nearer matches are drawn narrower and on top, so that stretches on one street all stay visible.
function pathLayers(detail, routes) {
  const ranked = detail.matches.map((match, rank) => ({ ...match, rank }));
  const matches = ranked.filter((match) => routes.has(match.query)).reverse();
  const followed = followedBy(detail).slice(0, MAX_NAMES);
  return [
    new deck.PathLayer({
      ...LINES,
      id: "followed-routes",
      data: followed.filter((id) => routes.has(id) && !matches.some((match) => match.query === id)),
      getPath: (id) => routes.get(id).line,
      getColor: stateColour(detail),
      getWidth: 2,
    }),
    new deck.PathLayer({
      ...LINES,
      id: "matched-routes",
      data: matches,
      getPath: (match) => routes.get(match.query).line,
      getColor: (match) => rankColour(match.rank),
      getWidth: 2,
    }),
    new deck.PathLayer({
      ...LINES,
      id: "stretches",
      data: matches,
      getPath: (match) => match.stretch,
      getColor: (match) => rankColour(match.rank),
      getWidth: (match) => 9 + 6 * Math.min(match.rank, RANK_COLOURS.length - 1),
    }),
    new deck.PathLayer({ ...LINES, id: "trail", data: detail.trail, getPath: (line) => line, getColor: WHITE, getWidth: 2 }),
  ];
}

function tooltip(picked) {
  const object = picked.object?.route ?? picked.object;
  if (!object) return null;
  const lines = object.state ? [STATES[object.state].label] : propertyLines(object);
  const style = { background: "var(--raised)", color: "var(--text)", borderRadius: "6px", whiteSpace: "pre-line" };
  return { text: [object.id, ...lines].join("\n"), style };
}

class Canvas {
  constructor(onSelect) {
    this.deck = new deck.Deck({
      parent: byId("map"),
      views: given.curved ? new deck.MapView({ repeat: true }) : new deck.OrthographicView({ flipY: false }),
      viewState: given.curved ? { longitude: 0, latitude: 0, zoom: 1 } : { target: [0, 0, 0], zoom: 0 },
      controller: { dragRotate: false, touchRotate: false, keyboard: { rotateSpeedX: 0, rotateSpeedY: 0 } },
      parameters: { depthCompare: "always" }, // all is flat, so what is drawn later lies on top
      pickingRadius: 6,
      getTooltip: tooltip,
      getCursor: ({ isHovering }) => (isHovering ? "pointer" : "grab"),
      onHover: (picked) => (this.hovered = picked),
      onClick: (picked) => {
        // Dots overlap and move, so a click takes the one that the tooltip names.
        const isStill = this.hovered?.object && Math.hypot(picked.x - this.hovered.x, picked.y - this.hovered.y) < 3;
        const { object } = isStill ? this.hovered : picked;
        onSelect(object?.state ? object.id : null);
      },
      onViewStateChange: ({ viewState, interactionState }) => {
        // deck.gl also calls this as it starts, with a view that a fit may already have replaced.
        this.isSteered ||= Boolean(interactionState?.isPanning || interactionState?.isZooming);
        if (this.isSteered) this.deck.setProps({ viewState });
      },
      onError: (error) => (byId("credit").textContent = `Cannot draw the map, which needs WebGL 2: ${error.message}`),
      onAfterRender: () => this.showScale(),
    });
    this.isSteered = false;
  }

  draw(routes, objects, detail) {
    const isCrowded = objects.length > 300;
    const layers = [
      given.tiles && tileLayer(),
      routeLayer(routes),
      detail && pathLayers(detail, routes.byId),
      new MarkLayer({
        ...PLACED,
        id: "objects",
        data: objects,
        pickable: true,
        getRadius: objects.length > 2000 ? 3.5 : isCrowded ? 5 : 7,
        getColor: (object) => [...stateColour(object), detail && isCrowded ? 70 : 255],
      }),
      new deck.ScatterplotLayer({
        ...PLACED,
        id: "selected",
        data: detail ? [detail] : [],
        radiusUnits: "pixels",
        lineWidthUnits: "pixels",
        stroked: true,
        getRadius: 9,
        getLineWidth: 3,
        getFillColor: stateColour,
        getLineColor: WHITE,
      }),
    ];
    this.deck.setProps({ layers });
  }

  fit(positions) {
    if (!positions.length) return;
    const { clientWidth: width, clientHeight: height } = byId("map");
    if (!width || !height) return;
    const margin = Math.min(MARGIN_PX, width / 8, height / 8);
    const card = byId("selected"); // at the right, or in a narrow window at the bottom
    const [right, bottom] = card.offsetWidth < 0.8 * width ? [card.offsetWidth, 0] : [0, card.offsetHeight];
    const padding = { left: margin, right: margin + Math.min(right, width / 2), top: margin, bottom: margin + bottom };
    this.deck.setProps({ viewState: viewOf(positions, width, height, padding) });
  }

  showScale() {
    const [viewport] = this.deck.getViewports();
    if (!viewport) return;
    const perPixel = given.curved ? viewport.metersPerPixel : 1 / viewport.scale;
    const power = 10 ** Math.floor(Math.log10(140 * perPixel));
    const round = [5, 2, 1].map((digit) => digit * power).find((metres) => metres <= 140 * perPixel) ?? power;
    Object.assign(byId("scale"), { textContent: length(round), style: `width: ${round / perPixel}px` });
  }
}
