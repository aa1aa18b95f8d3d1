<mujoco model="sensors">
  <!-- Every kind of sensor, on a hopper with a ball joint that a connect and a weld hold on to. -->
  <option timestep="0.004" integrator="implicitfast" tolerance="1e-14" magnetic="0.1 -0.5 0.3"/>
  <asset>
    <hfield name="hills" nrow="3" ncol="4" size="0.9 0.7 0.3 0.1"
            elevation="0 0.3 0.1 0.6  0.5 1 0.2 0.4  0.2 0 0.7 0.3"/>
    <mesh name="wedge" vertex="0 0 0  0.6 0 0  0 0.5 0  0 0 0.7  0.4 0.4 0.3"/>
  </asset>
  <default>
    <default class="look"><geom contype="0" conaffinity="0"/></default>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="1.5 1.2 0.1"/>
    <geom class="look" type="hfield" hfield="hills" pos="1.1 0 -0.05" euler="0 -20 10"/>
    <geom class="look" type="mesh" mesh="wedge" pos="-0.2 0.4 0" euler="10 0 20"/>
    <geom class="look" type="ellipsoid" size="0.2 0.5 0.4" pos="-0.7 0 0.3"/>
    <geom class="look" type="cylinder" size="0.4 0.1" pos="0 -0.6 0.3" euler="70 0 0"/>
    <geom class="look" type="box" size="0.5 0.4 0.05" pos="0 0 0.9" euler="0 10 0"/>
    <geom class="look" type="sphere" size="0.3" pos="0 0 0.5" rgba="1 1 1 0"/>
    <site name="region" type="cylinder" size="0.2 0.1" pos="0 0 0.1"/>
    <body name="trunk" pos="0 0 0.24" quat="-0.98 0.1 0.1 0.1">
      <freejoint/>
      <geom name="trunk" type="sphere" size="0.08"/>
      <site name="imu" pos="0.02 0.01 0.03" euler="20 30 40"/>
      <site name="skin" type="ellipsoid" size="0.1 0.09 0.06"/>
      <site name="ahead" zaxis="1 0.1 -0.1"/>
      <site name="behind" zaxis="-1 0 0"/>
      <site name="left" zaxis="0 1 0"/>
      <site name="right" zaxis="0 -1 0"/>
      <site name="down" zaxis="0 0.1 -1"/>
      <camera name="eye" pos="0.1 0 0" euler="90 0 0"/>
      <body name="leg" pos="0 0 -0.05" euler="0 5 0">
        <joint name="hip" axis="0 1 0" pos="0 0 0.02" ref="10" range="8 12" margin="0.05"
               damping="0.05" actuatorfrcrange="-0.5 0.5"/>
        <joint name="slide" type="slide" range="-0.02 0.02" stiffness="200" armature="0.1"/>
        <geom name="leg" type="capsule" fromto="0 0 0 0 0 -0.1" size="0.02"/>
        <geom name="knee" class="look" type="sphere" size="0.04" pos="0.01 0 -0.06" mass="0"/>
        <body name="foot" pos="0 0 -0.15" euler="0 0 200">
          <geom name="heel" type="sphere" size="0.03" pos="-0.04 0 0" condim="6" gap="0.01"/>
          <geom name="toe" type="sphere" size="0.03" pos="0.05 0 0" margin="0.002"/>
          <site name="ankle" euler="10 0 30"/>
          <site name="sole" type="box" size="0.04 0.04 0.005" pos="0.05 0 -0.03"/>
          <site name="pad" type="sphere" size="0.08"/>
          <site name="rim" type="capsule" size="0.01 0.03" pos="-0.04 0 -0.02" euler="90 0 0"/>
        </body>
      </body>
      <body name="tail" pos="-0.1 0 0">
        <joint name="tail" type="ball" range="0 5" damping="0.01"/>
        <geom name="tail" type="sphere" size="0.04" pos="-0.06 0 0"/>
        <site name="root"/>
      </body>
    </body>
    <body name="ball" pos="-0.2 0 0.035">
      <freejoint/>
      <geom name="ball" type="sphere" size="0.04"/>
    </body>
    <body name="goal" mocap="true" pos="0.3 0 0.4" quat="-0.5 0.5 0.5 0.5"/>
  </worldbody>
  <equality>
    <connect body1="tail" body2="ball" anchor="-0.1 0 -0.1" solref="0.3 1"/>
    <weld body1="ball" body2="foot" torquescale="0.3" solref="0.5 1"/>
  </equality>
  <tendon>
    <fixed name="sum" range="0.1 0.2"><joint joint="hip" coef="1"/><joint joint="slide" coef="2"/></fixed>
    <spatial name="cord" stiffness="20" damping="0.5" frictionloss="0.2" range="0 0.24">
      <site site="imu"/><geom geom="knee"/><site site="ankle"/>
    </spatial>
  </tendon>
  <actuator>
    <position name="hip" joint="hip" kp="2" gear="1.5" forcerange="-1 1"/>
    <general name="sum" tendon="sum" gear="0.5" dyntype="filter" dynprm="0.02"/>
    <motor name="cord" tendon="cord" gear="-2"/>
  </actuator>
  <sensor>
    <gyro name="gyro" site="imu" cutoff="1.5"/>
    <velocimeter name="velocimeter" site="imu"/>
    <accelerometer name="accelerometer" site="ankle"/>
    <accelerometer name="at rest" site="region"/>
    <magnetometer name="magnetometer" site="imu"/>
    <clock name="clock"/>
    <user name="custom" dim="2"/>
    <framequat name="goal" objtype="xbody" objname="goal" reftype="site" refname="imu"/>
    <framepos objtype="geom" objname="toe"/>
    <framepos objtype="body" objname="leg" reftype="site" refname="imu"/>
    <framequat objtype="site" objname="ankle"/>
    <framequat objtype="body" objname="tail" reftype="camera" refname="eye"/>
    <framexaxis objtype="xbody" objname="foot"/>
    <frameyaxis objtype="camera" objname="eye"/>
    <framezaxis objtype="site" objname="ankle" reftype="xbody" refname="ball"/>
    <framelinvel objtype="body" objname="tail"/>
    <framelinvel objtype="site" objname="ankle" reftype="site" refname="imu"/>
    <frameangvel objtype="geom" objname="tail" reftype="body" refname="leg"/>
    <framelinacc objtype="body" objname="tail"/>
    <frameangacc objtype="xbody" objname="leg"/>
    <jointpos joint="hip"/>
    <jointvel joint="slide"/>
    <jointactuatorfrc joint="hip"/>
    <ballquat joint="tail"/>
    <ballangvel joint="tail"/>
    <tendonpos tendon="cord"/>
    <tendonvel tendon="sum"/>
    <tendonactuatorfrc tendon="sum"/>
    <actuatorpos actuator="hip"/>
    <actuatorvel actuator="sum"/>
    <actuatorfrc actuator="hip"/>
    <jointlimitpos joint="hip"/>
    <jointlimitvel joint="tail"/>
    <jointlimitfrc joint="tail"/>
    <jointlimitfrc joint="hip"/>
    <tendonlimitfrc tendon="cord"/>
    <tendonlimitpos tendon="sum"/>
    <tendonlimitvel tendon="sum"/>
    <tendonlimitfrc tendon="sum"/>
    <subtreecom body="world"/>
    <subtreelinvel body="leg"/>
    <subtreeangmom body="trunk"/>
    <e_kinetic/>
    <e_potential name="energy"/>
    <force name="ankle force" site="ankle"/>
    <torque name="ankle torque" site="ankle"/>
    <force name="tail force" site="root"/>
    <torque site="root"/>
    <insidesite site="region" objtype="xbody" objname="trunk"/>
    <touch name="sole" site="sole"/>
    <touch site="pad" cutoff="20"/>
    <touch site="skin"/>
    <touch site="rim"/>
    <contact name="toe" geom1="toe" geom2="floor" data="found force dist pos normal tangent"/>
    <contact geom1="floor" geom2="heel" data="found"/>
    <contact body1="foot" num="3" reduce="mindist" data="found torque dist linvel angvel"/>
    <contact subtree2="trunk" num="1" reduce="maxforce" data="force pos"/>
    <contact subtree1="trunk" body2="world" reduce="netforce"
             data="found force torque dist pos normal tangent"/>
    <contact site="region" num="2" data="found"/>
    <rangefinder site="ahead"/>
    <rangefinder site="behind" cutoff="0.5"/>
    <rangefinder site="left"/>
    <rangefinder site="right"/>
    <rangefinder site="down"/>
    <rangefinder site="imu"/>
  </sensor>
</mujoco>
