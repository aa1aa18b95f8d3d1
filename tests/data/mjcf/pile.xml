<!-- Every pair of kinds that can collide, on a tilted floor. -->
<mujoco model="pile">
  <option timestep="0.004" impratio="3"/>
  <asset>
    <mesh name="gem" vertex="0.1 0 0  0.06 0.08 0  -0.02 0.1 0  -0.09 0.04 0  -0.08 -0.05 0
      0 -0.09 0  0.07 -0.06 0  0.03 0.01 0.08  -0.03 0.03 0.09  -0.01 -0.04 0.07  0 0 0.03"/>
  </asset>
  <default>
    <default class="floor_only"><geom contype="0" conaffinity="2"/></default>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 1" euler="4 -3 20" contype="3" friction="0.7"/>
    <body name="ball" pos="0 0 0.08">
      <freejoint/>
      <geom name="ball" size="0.08" contype="5" condim="6" friction="0.5 0.02 0.01" margin="0.005"/>
    </body>
    <body name="dumbbell" pos="0.12 0 0.1" euler="70 10 0">
      <freejoint/>
      <geom name="bar" type="capsule" size="0.05 0.12" condim="4" solref="0.03 0.8"/>
      <geom name="knob" size="0.06" pos="0.02 0 0.15" priority="1" condim="1" solimp="0.8 0.99 0.02 0.3 3"/>
    </body>
    <body name="stick" pos="0.05 0.05 0.2" euler="0 80 0">
      <freejoint/>
      <geom name="stick" type="capsule" size="0.04 0.15" solref="-4000 -90" gap="0.01"/>
      <geom name="egg" class="floor_only" type="ellipsoid" size="0.05 0.07 0.09" pos="0 0.03 -0.15"/>
    </body>
    <body name="brick" pos="-0.12 0 0.07" euler="5 10 30">
      <freejoint/>
      <geom name="brick" type="box" size="0.06 0.08 0.05" contype="0" conaffinity="6"/>
      <geom name="can" class="floor_only" type="cylinder" size="0.07 0.03" pos="-0.12 0 -0.02"/>
    </body>
    <body name="gem" pos="0 -0.4 0.02">
      <freejoint/>
      <geom name="gem" class="floor_only" type="mesh" mesh="gem" margin="0.002"/>
    </body>
  </worldbody>
</mujoco>
