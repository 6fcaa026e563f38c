<mujoco model="crane">
  <!-- From the drawings: it guesses the load, and knows nothing of friction or of the motor's quirks. -->
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <geom contype="0" conaffinity="0"/>
  </default>
  <worldbody>
    <light pos="0 -2 3"/>
    <geom name="rail" type="capsule" fromto="-1 0 1.3 3 0 1.3" size="0.015"/>
    <body name="trolley" pos="0 0 1.3">
      <joint name="trolley" type="slide" axis="1 0 0" damping="1"/>
      <geom type="box" size="0.12 0.06 0.05" mass="3" rgba="0.1 0.4 0.7 1"/>
      <body name="load">
        <joint name="rope" type="hinge" axis="0 1 0"/>
        <geom type="capsule" fromto="0 0 0 0 0 -1" size="0.005" mass="0.05"/>
        <geom type="sphere" pos="0 0 -1" size="0.09" mass="4" rgba="0.9 0.6 0.1 1"/>
        <site name="hook" pos="0 0 -1"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="drive" joint="trolley" ctrlrange="-15 20"/>
  </actuator>
  <sensor>
    <framepos name="load_pos" objtype="site" objname="hook"/>
  </sensor>
</mujoco>
