<mujoco model="rover">
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.002" damping="0.005"/>
    <velocity kv="0.3" ctrlrange="-25 25" forcerange="-1.5 1.5"/>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="10 10 0.1"/>
    <body name="chassis" pos="0 0 0.06">
      <freejoint/>
      <geom type="box" size="0.15 0.1 0.02" mass="3" contype="0" conaffinity="0"/>
      <geom size="0.03" pos="-0.12 0 -0.03" mass="0.1" condim="1" priority="1"/>
      <body name="left" pos="0.08 0.13 0">
        <joint name="left"/>
        <geom name="left" size="0.06" mass="0.2"/>
      </body>
      <body name="right" pos="0.08 -0.13 0">
        <joint name="right"/>
        <geom name="right" size="0.06" mass="0.2"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <velocity name="left" joint="left"/>
    <velocity name="right" joint="right"/>
  </actuator>
</mujoco>
