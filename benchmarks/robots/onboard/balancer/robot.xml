<mujoco model="balancer">
  <option timestep="0.004" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.001" damping="0.002"/>
    <motor ctrlrange="-3 3"/>
  </default>
  <worldbody>
    <geom type="plane" size="20 20 0.1"/>
    <body name="trunk" pos="0 0 0.08">
      <freejoint name="base"/>
      <site name="imu"/>
      <geom type="box" size="0.04 0.1 0.15" pos="0 0 0.17" mass="2" contype="0" conaffinity="0"/>
      <body name="left" pos="0 0.14 0">
        <joint name="left"/>
        <geom name="left" size="0.08" mass="0.3"/>
      </body>
      <body name="right" pos="0 -0.14 0">
        <joint name="right"/>
        <geom name="right" size="0.08" mass="0.3"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="left" joint="left"/>
    <motor name="right" joint="right"/>
  </actuator>
  <sensor>
    <gyro name="gyro" site="imu"/>
    <framequat name="orientation" objtype="site" objname="imu"/>
    <!-- Measured in the lab only. It is on the axle, which leaning does not move. -->
    <velocimeter name="local_linvel" site="imu"/>
  </sensor>
</mujoco>
