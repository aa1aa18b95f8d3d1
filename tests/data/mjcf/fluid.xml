<!-- Both fluid models, each on a lone free body and in a chain. -->
<mujoco model="fluid">
  <option density="600" viscosity="0.8" wind="0.3 -0.2 0.1" timestep="0.004"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="trunk" pos="0 0 1">
      <freejoint/>
      <geom type="capsule" fromto="0 0 0 0.2 0.1 0" size="0.05"/>
      <body name="fin" pos="0.3 0 0">
        <joint name="fin" axis="0 1 1" pos="-0.05 0 0" damping="0.1"/>
        <geom type="ellipsoid" size="0.12 0.07 0.03" euler="10 20 30" fluidshape="ellipsoid"
              fluidcoef="0.6 0.2 1.2 0.9 0.7"/>
        <geom type="sphere" size="0.03" pos="0.1 0 0"/>
      </body>
    </body>
    <body name="leaf" pos="1 0 1">
      <freejoint/>
      <geom type="capsule" size="0.05 0.1" pos="0.05 0 0" euler="40 0 0" fluidshape="ellipsoid"/>
      <body name="stalk" pos="0 0.1 0">
        <geom type="box" size="0.02 0.05 0.08" euler="0 30 0"/>
      </body>
    </body>
  </worldbody>
</mujoco>
