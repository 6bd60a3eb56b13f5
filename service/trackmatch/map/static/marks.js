// A deck.gl layer of WebGL's own points or lines, for what there are thousands of. The stock layers draw an instance
// for each dot and each leg, which is many times slower where there is no GPU, as on a remote desktop.
const MARK_VERTEX = `#version 300 es
in vec3 positions;
in vec3 positions64Low;
in vec4 colours;
in float radii;
in vec3 pickColours;
out vec4 colour;
out float radius;

void main() {
  geometry.pickingColor = pickColours;
  gl_Position = project_position_to_clipspace(positions, positions64Low, vec3(0.0), geometry.position);
  radius = radii * project.devicePixelRatio;
  gl_PointSize = 2.0 * radius + 2.0;
  colour = colours;
  DECKGL_FILTER_COLOR(colour, geometry);
}`;

// A dot has a dark rim, which parts it from its neighbours.
const MARK_FRAGMENT = `#version 300 es
precision highp float;
in vec4 colour;
in float radius;
out vec4 painted;

void main() {
  painted = colour;
  if (radius > 0.0) {
    float out_from_middle = length(gl_PointCoord - 0.5) * (2.0 * radius + 2.0);
    if (out_from_middle > radius + 0.5) discard;
    painted.rgb *= 0.1 + 0.9 * clamp(0.8 * radius + 0.5 - out_from_middle, 0.0, 1.0);
    painted.a *= clamp(radius + 0.5 - out_from_middle, 0.0, 1.0);
  }
  DECKGL_FILTER_COLOR(painted, geometry);
}`;

// Each of `data` has a `position`. They are dots of `getRadius` pixels or, if `paired`, the two ends of thin lines.
class MarkLayer extends deck.Layer {
  static layerName = "MarkLayer";
  static defaultProps = {
    paired: false,
    getPosition: { type: "accessor", value: (mark) => mark.position },
    getColor: { type: "accessor", value: [0, 0, 0] },
    getRadius: { type: "accessor", value: 0 },
  };

  initializeState() {
    const { id, paired } = this.props;
    const pickColour = (_, { index, target }) => this.encodePickingColor(paired ? index & ~1 : index, target);
    this.getAttributeManager().add({
      positions: { size: 3, type: "float64", fp64: this.use64bitPositions(), accessor: "getPosition" },
      colours: { size: 4, type: "unorm8", accessor: "getColor", defaultValue: [0, 0, 0, 255] },
      radii: { size: 1, accessor: "getRadius" },
      pickColours: { size: 4, type: "uint8", accessor: pickColour },
    });
    this.state.model = new luma.Model(this.context.device, {
      ...this.getShaders({ vs: MARK_VERTEX, fs: MARK_FRAGMENT, modules: [deck.project32, deck.picking] }),
      id,
      topology: paired ? "line-list" : "point-list",
      bufferLayout: this.getAttributeManager().getBufferLayouts({ isInstanced: false }),
      isInstanced: false,
    });
  }

  draw() {
    this.state.model.setVertexCount(this.props.data.length);
    this.state.model.draw(this.context.renderPass);
  }
}
