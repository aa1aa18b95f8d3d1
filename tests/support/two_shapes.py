"""Small models in which shapes of given kinds may touch."""

SHAPES = {
    "height_field": 'type="hfield" hfield="hills"',
    "sphere": 'size="0.06"',
    "capsule": 'type="capsule" size="0.04 0.08"',
    "ellipsoid": 'type="ellipsoid" size="0.05 0.07 0.09"',
    "cylinder": 'type="cylinder" size="0.07 0.05"',
    "box": 'type="box" size="0.06 0.08 0.05"',
    "hull": 'type="mesh" mesh="gem"',
}
_ASSETS = """
  <mesh name="gem" vertex="0.1 0 0  0.06 0.08 0  -0.02 0.1 0  -0.09 0.04 0  -0.08 -0.05 0
    0 -0.09 0  0.07 -0.06 0  0.03 0.01 0.08  -0.03 0.03 0.08  -0.01 -0.04 0.08"/>
  <hfield name="hills" nrow="4" ncol="5" size="0.7 0.6 0.12 0.2"
    elevation="0 2 1 3 0  1 4 9 2 1  3 1 5 0 2  0 3 2 4 1"/>"""


def two_shapes(first, second, attributes="", option=""):
    """The MJCF of a fixed shape "a" and a free one "b". `attributes` are those of the first."""
    return f"""<mujoco>{option}<asset>{_ASSETS}</asset><worldbody>
      <geom name="a" {SHAPES[first]} {attributes}/>
      <body pos="0.02 0.01 0.25"><freejoint/><geom name="b" {SHAPES[second]}/></body>
    </worldbody></mujoco>"""
