<mujoco model="mast">
  <option timestep="0.004" integrator="implicitfast"/>
  <default>
    <geom contype="0" conaffinity="0"/>
    <motor gear="-20" ctrlrange="0 1"/>
  </default>
  <worldbody>
    <site name="north" pos="0.2 0 0"/>
    <site name="west" pos="-0.1 0.173 0"/>
    <site name="east" pos="-0.1 -0.173 0"/>
    <body name="mast">
      <joint name="foot" type="ball" stiffness="3" damping="0.05" armature="0.002"/>
      <geom name="pole" type="capsule" fromto="0 0 0 0 0 0.5" size="0.015" mass="0.5"/>
      <site name="collar" pos="0 0 0.2"/>
    </body>
  </worldbody>
  <tendon>
    <spatial name="north"><site site="north"/><site site="collar"/></spatial>
    <spatial name="west"><site site="west"/><site site="collar"/></spatial>
    <spatial name="east"><site site="east"/><site site="collar"/></spatial>
  </tendon>
  <actuator>
    <motor name="north" tendon="north"/>
    <motor name="west" tendon="west"/>
    <motor name="east" tendon="east"/>
  </actuator>
</mujoco>
