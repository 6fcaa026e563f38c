<mujoco model="pusher">
  <option timestep="0.005" integrator="implicitfast"/>
  <worldbody>
    <geom name="table" type="plane" size="0 0 1" friction="0.5"/>
    <body name="hand" pos="0 0 0.04">
      <joint name="x" type="slide" axis="1 0 0" damping="2"/>
      <joint name="y" type="slide" axis="0 1 0" damping="2"/>
      <geom name="finger" type="sphere" size="0.03" mass="1" friction="0.5"/>
    </body>
    <body name="box" pos="0.15 0 0.04">
      <freejoint/>
      <geom name="box" type="box" size="0.06 0.08 0.04" mass="0.5" friction="0.5"/>
    </body>
  </worldbody>
  <actuator>
    <velocity name="x" joint="x" kv="30" ctrlrange="-0.6 0.6" forcerange="-15 15"/>
    <velocity name="y" joint="y" kv="30" ctrlrange="-0.6 0.6" forcerange="-15 15"/>
  </actuator>
</mujoco>
