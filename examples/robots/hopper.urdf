<?xml version="1.0"?>
<!-- A one-legged hopper: a hip that swings and a leg that slides. Load it with a floating base. -->
<robot name="hopper">
  <link name="body">
    <inertial>
      <mass value="8"/>
      <inertia ixx="0.15" ixy="0" ixz="0" iyy="0.2" iyz="0" izz="0.25"/>
    </inertial>
  </link>
  <link name="thigh">
    <inertial>
      <origin xyz="0 0 -0.15"/>
      <mass value="1"/>
      <inertia ixx="0.008" ixy="0" ixz="0" iyy="0.008" iyz="0" izz="0.001"/>
    </inertial>
  </link>
  <link name="shin">
    <inertial>
      <origin xyz="0 0 -0.1"/>
      <mass value="0.5"/>
      <inertia ixx="0.003" ixy="0" ixz="0" iyy="0.003" iyz="0" izz="0.0002"/>
    </inertial>
  </link>
  <link name="foot"/>

  <joint name="hip" type="revolute">
    <parent link="body"/>
    <child link="thigh"/>
    <origin xyz="0 0 -0.05"/>
    <axis xyz="0 1 0"/>
    <limit lower="-1" upper="1" effort="60" velocity="12"/>
  </joint>
  <joint name="leg" type="prismatic">
    <parent link="thigh"/>
    <child link="shin"/>
    <origin xyz="0 0 -0.2"/>
    <axis xyz="0 0 -1"/>
    <limit lower="0" upper="0.2" effort="600" velocity="4"/>
  </joint>
  <joint name="ankle" type="fixed">
    <parent link="shin"/>
    <child link="foot"/>
    <origin xyz="0 0 -0.25"/>
  </joint>
</robot>
