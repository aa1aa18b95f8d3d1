"""Small models in which shapes of given kinds may touch."""

import math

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
    elevation="0 2 1 3 0  1 4 9 2 5  3 1 5 0 4  2 3 2 4 3"/>"""


def two_shapes(first, second, attributes="", option=""):
    """The MJCF of a fixed shape "a" and a free one "b". `attributes` are those of the first."""
    return f"""<mujoco>{option}<asset>{_ASSETS}</asset><worldbody>
      <geom name="a" {SHAPES[first]} {attributes}/>
      <body pos="0.02 0.01 0.25"><freejoint/><geom name="b" {SHAPES[second]}/></body>
    </worldbody></mujoco>"""


def every_shape(*kinds, attributes=""):
    """Two free bodies, each with a shape of each of some kinds. By default they are the convex."""
    kinds = kinds or list(SHAPES)[1:]
    geoms = "".join(
        f'<geom {SHAPES[kind]} pos="{0.4 * math.cos(n)} {0.4 * math.sin(n)} 0" {attributes}/>'
        for n, kind in enumerate(kinds)
    )
    bodies = "".join(f'<body pos="0 0 {z}"><freejoint/>{geoms}</body>' for z in (0, 0.3))
    return f"<mujoco><asset>{_ASSETS}</asset><worldbody>{bodies}</worldbody></mujoco>"
