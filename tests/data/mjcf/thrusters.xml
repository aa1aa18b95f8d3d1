<!-- Every force that depends on velocity, on free and ball joints. The gains are too stiff for an explicit step. -->
<mujoco model="thrusters">
  <option timestep="0.002" integrator="implicitfast" gravity="0 0 -1"/>
  <default>
    <geom contype="0" conaffinity="0" type="box" size="0.02 0.03 0.04" pos="0.01 0 0.02" mass="0.1"/>
  </default>
  <worldbody>
    <body name="lone" euler="10 20 30">
      <joint name="lone" type="free" damping="0.01" armature="1e-5"/>
      <geom/>
      <body pos="0.03 0.01 0" euler="0 40 0"><geom/></body>
    </body>
    <body name="carrier" pos="1 0 0">
      <joint name="carrier" type="free" damping="0.01"/>
      <geom/>
      <body pos="0 0.1 0"><joint name="ball" type="ball" damping="0.02"/><geom/></body>
    </body>
  </worldbody>
  <actuator>
    <velocity joint="lone" gear="1 0 0 0 0 0" kv="500"/>
    <velocity joint="lone" gear="-2 0 0 0 0 0" kv="30" forcerange="-10 15"/>
    <velocity jointinparent="lone" gear="0 1 0.5 0.3 -0.2 0.1" kv="20" damping="0.1"/>
    <damper jointinparent="lone" gear="0 0 0 0 1 1" kv="3" ctrlrange="0 1"/>
    <general joint="lone" gear="0.1 1 2 0 0 0" gaintype="affine" gainprm="1 0 -5" biastype="affine"
      biasprm="0.1 0 -40" damping="0.5" armature="0.01"/>
    <velocity jointinparent="carrier" gear="1 0 -1 0 0.1 0.2" kv="200" forcerange="-100 100"/>
    <velocity joint="ball" gear="1 -2 0.5" kv="2"/>
    <damper joint="ball" gear="0 0 1" kv="1" ctrlrange="0 1"/>
  </actuator>
</mujoco>
