// From positions to pixels. "World" coordinates are x and y, or longitude and Web Mercator's northing in degrees.

const MAX_LATITUDE = 85;
const METRES_PER_DEGREE = 111195;
const RADIANS = Math.PI / 180;
const [LEAST_SCALE, MOST_SCALE] = given.curved ? [0.5, 4e6] : [1e-11, 1e9]; // pixels to a world unit
const CLOSEST_FIT = given.curved ? 1e5 : MOST_SCALE;

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

function toWorld([east, north]) {
  if (!given.curved) return [east, north];
  return [east, Math.asinh(Math.tan(clamp(north, -MAX_LATITUDE, MAX_LATITUDE) * RADIANS)) / RADIANS];
}

// The Earth repeats sideways. This is the copy of `x` that is nearest to `near`.
const nearestCopy = (x, near) => (given.curved ? x + 360 * Math.round((near - x) / 360) : x);

// A line in world coordinates, with its bounds. It runs on past the date line, and not back round the world.
function toShape(positions) {
  const shape = { points: new Float64Array(2 * positions.length), west: Infinity, east: -Infinity, south: Infinity, north: -Infinity };
  positions.forEach((position, at) => {
    const [plainX, y] = toWorld(position);
    const x = at ? nearestCopy(plainX, shape.points[2 * at - 2]) : plainX;
    [shape.points[2 * at], shape.points[2 * at + 1]] = [x, y];
    [shape.west, shape.east] = [Math.min(shape.west, x), Math.max(shape.east, x)];
    [shape.south, shape.north] = [Math.min(shape.south, y), Math.max(shape.north, y)];
  });
  return shape;
}

// The narrower of the two ways round, so that shapes on both sides of the date line are not shown as the whole world.
function boundsOf(shapes) {
  const around = (middle) => {
    const all = { west: Infinity, east: -Infinity, south: Infinity, north: -Infinity };
    for (const { west, east, south, north } of shapes) {
      const shift = nearestCopy((west + east) / 2, middle) - (west + east) / 2;
      [all.west, all.east] = [Math.min(all.west, west + shift), Math.max(all.east, east + shift)];
      [all.south, all.north] = [Math.min(all.south, south), Math.max(all.north, north)];
    }
    return all;
  };
  const [plain, turned] = [around(0), around(180)];
  return turned.east - turned.west < plain.east - plain.west - 1e-6 ? turned : plain;
}

class Camera {
  x = 0; // the world point in the middle of the canvas
  y = 0;
  scale = 2;
  width = 0;
  height = 0;

  pixelX(x) {
    return (nearestCopy(x, this.x) - this.x) * this.scale + this.width / 2;
  }

  pixelY(y) {
    return (this.y - y) * this.scale + this.height / 2;
  }

  pixel([x, y]) {
    return [this.pixelX(x), this.pixelY(y)];
  }

  get metresPerPixel() {
    return (given.curved ? METRES_PER_DEGREE / Math.cosh(this.y * RADIANS) : 1) / this.scale;
  }

  moveTo(x, y, scale) {
    this.x = nearestCopy(x, 0);
    this.y = given.curved ? clamp(y, -180, 180) : y;
    this.scale = clamp(scale, LEAST_SCALE, MOST_SCALE);
  }

  pan(right, down) {
    this.moveTo(this.x - right / this.scale, this.y + down / this.scale, this.scale);
  }

  // What is at the given pixel stays there.
  zoom(factor, pixelX = this.width / 2, pixelY = this.height / 2) {
    const [right, down] = [pixelX - this.width / 2, pixelY - this.height / 2];
    this.pan(-right, -down);
    this.moveTo(this.x, this.y, this.scale * factor);
    this.pan(right, down);
  }

  // `area` is the part of the canvas to use, in pixels.
  centre([x, y], area, scale = this.scale) {
    this.moveTo(x, y, scale);
    this.pan((area.left + area.right - this.width) / 2, (area.top + area.bottom - this.height) / 2);
  }

  fit({ west, east, south, north }, area) {
    const scale = Math.min((area.right - area.left) / (east - west), (area.bottom - area.top) / (north - south));
    const isPoint = scale === Infinity && !given.curved;
    this.centre([(west + east) / 2, (south + north) / 2], area, isPoint ? 1 : Math.min(scale, CLOSEST_FIT));
  }

  // Calls `visit` with the two ends, in pixels, of each leg that may be in view. Legs under a pixel long are merged.
  eachLeg(shape, visit) {
    const { scale, width, height } = this;
    const [across, up, { points }] = [(width / 2 + 20) / scale, (height / 2 + 20) / scale, shape];
    if (shape.south > this.y + up || shape.north < this.y - up) return;
    const period = given.curved ? 360 : Infinity;
    const first = given.curved ? 360 * Math.ceil((this.x - across - shape.east) / 360) : 0;
    for (let shift = first; shape.west + shift <= this.x + across && shape.east + shift >= this.x - across; shift += period) {
      const left = width / 2 + (shift - this.x) * scale;
      let [fromX, fromY] = [left + points[0] * scale, this.pixelY(points[1])];
      for (let at = 2; at < points.length; at += 2) {
        const x = left + points[at] * scale;
        const y = this.pixelY(points[at + 1]);
        if (Math.abs(x - fromX) + Math.abs(y - fromY) < 1.5 && at + 2 < points.length) continue;
        const isBeside = Math.max(x, fromX) < -20 || Math.min(x, fromX) > width + 20;
        if (!isBeside && Math.max(y, fromY) >= -20 && Math.min(y, fromY) <= height + 20) visit(fromX, fromY, x, y);
        fromX = x;
        fromY = y;
      }
    }
  }

  // In pixels, from a pixel to the nearest part of a shape that is in view.
  distanceTo(shape, x, y) {
    let least = Infinity;
    this.eachLeg(shape, (fromX, fromY, toX, toY) => {
      const dx = toX - fromX;
      const dy = toY - fromY;
      const share = clamp(((x - fromX) * dx + (y - fromY) * dy) / (dx * dx + dy * dy || 1), 0, 1);
      least = Math.min(least, (fromX + share * dx - x) ** 2 + (fromY + share * dy - y) ** 2);
    });
    return Math.sqrt(least);
  }
}
