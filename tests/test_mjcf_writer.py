"""Plain MuJoCo gets the simulator back from the written file."""

import shutil
import tempfile
from operator import attrgetter

import mujoco
import numpy as np
import pytest
from test_model_files import LAYOUTS, write_model

from safeshift.sims.mjcf_file import read_mjcf
from safeshift.sims.mjcf_writer import write_mjcf
from safeshift.sims.mujoco import MujocoSimulator

pytestmark = pytest.mark.filterwarnings("ignore:compiler attribute 'settotalmass'")

ROBOT = """
<mujoco><compiler {compiler}/><option density="1" viscosity="0.01"/>
  <default><geom friction="0.7"/><default class="leg">
    <joint damping="0.1" armature="0.01" frictionloss="0.05" stiffness="1" range="-40 50" actuatorfrcrange="-9 9"/>
    <position kp="10" dampratio="0.7" inheritrange="0.9" forcerange="-5 5"/>
  </default></default>
  <worldbody><geom name="floor" type="plane" size="1 1 1"/>
    <body pos="0 0 0.6"><freejoint/><geom type="box" size="0.1 0.2 0.05" pos="0.01 0 0"/>
      <frame euler="10 0 0" {frame}><body childclass="leg" pos="0.1 0 0" euler="0 20 0">
        <joint name="hip" axis="0 1 0" ref="5" springref="10"/>
        <geom type="capsule" fromto="0 0 0 0 0 -0.2" size="0.02"/>
        <body pos="0 0 -0.2"><joint name="knee" axis="0 1 0" springdamper="0.3 1"/>
          <inertial pos="0 0 -0.1" mass="0.4" fullinertia="0.003 0.003 0.001 0 0.0002 0"/>
          <body pos="0 0 -0.1"/><body pos="0 0 -0.2"><geom name="foot" size="0.03" pos="0.01 0 0"/></body>
        </body>
      </body></frame>
    </body>
  </worldbody>
  <contact><pair geom1="floor" geom2="foot" friction="0.5 0.5"/></contact>
  <tendon><fixed armature="0.01" damping="0.1" frictionloss="0.1"><joint joint="hip" coef="1"/></fixed></tendon>
  <actuator><position class="leg" joint="hip" timeconst="0.02"/><position class="leg" joint="knee"/>
    <motor joint="knee" gear="2" ctrlrange="-1 1"/></actuator>
</mujoco>"""
SCALED = (
    *("body_mass", "body_inertia", "body_ipos", "dof_armature", "dof_damping", "dof_frictionloss", "jnt_stiffness"),
    *("jnt_range", "jnt_actfrcrange", "geom_friction", "pair_friction", "actuator_gainprm", "actuator_biasprm"),
    *("actuator_gear", "actuator_dynprm", "actuator_forcerange", "tendon_armature", "tendon_damping"),
    *("tendon_frictionloss", "opt.gravity", "opt.density", "opt.viscosity", "opt.timestep"),
)
SERVO = """<mujoco><option timestep="0.002" gravity="0 0 0"/><worldbody><body><joint name="j"/><geom size="0.1"/></body>
</worldbody><actuator><motor joint="j" {}/></actuator></mujoco>"""


def fitted(simulator):
    model = simulator.model
    values = {name: np.asarray(simulator.value(name)) * 1.0123456789 for name in SCALED}
    values |= {name: simulator.value(name).copy() for name in ("qpos0", "qpos_spring", "geom_size", "body_pos")}
    values["qpos0"][7:] += 0.03
    values["qpos_spring"][7:] += 0.03
    values["geom_size"][-1] *= 0.9
    values["body_pos"][2:] *= 1.05
    values["actuator_biasprm"][2, 0] = 0.2
    values["actuator_biastype"] = np.ones_like(model.actuator_biastype)
    return simulator.overriding(values)


def reloaded(simulator, folder, delay=0.0):
    write_mjcf(simulator, folder / "robot.xml", delay)
    return mujoco.MjModel.from_xml_path(str(folder / "robot.xml"))


def motion(model, steps=200):
    data = mujoco.MjData(model)
    data.ctrl = 0.9
    mujoco.mj_step(model, data, steps)
    return np.r_[data.qpos, data.qvel]


@pytest.mark.parametrize(
    ("compiler", "frame"),
    [
        ("", ""),
        ('settotalmass="3"', ""),
        ('inertiafromgeom="true" boundmass="0.5" boundinertia="0.001"', ""),
        ('fusestatic="true"', ""),
        ('alignfree="true" balanceinertia="true"', ""),
        ("", 'scale="1.1"'),
    ],
)
def test_the_file_gives_the_fields_and_the_motion_back(compiler, frame, tmp_path):
    original = MujocoSimulator(ROBOT.format(compiler=compiler, frame=frame), 1)
    simulator = fitted(original)
    model = reloaded(simulator, tmp_path)
    for name in (*simulator.overrides, "actuator_ctrlrange"):
        np.testing.assert_allclose(attrgetter(name)(model), simulator.value(name), 1e-9, 1e-12, err_msg=name)
    np.testing.assert_allclose(motion(model), motion(simulator.model), atol=1e-5)
    assert np.abs(motion(model) - motion(original.model)).max() > 0.01
    assert 'class="leg"' in (tmp_path / "robot.xml").read_text()


@pytest.mark.parametrize(("own", "total"), [("", 0.013), ('delay="0.004" nsample="2" interp="linear"', 0.017)])
def test_a_delay_is_added_to_the_files_own(own, total, tmp_path):
    late = motion(reloaded(MujocoSimulator(SERVO.format(own), 1), tmp_path, 0.013), 50)[1]
    prompt = motion(MujocoSimulator(SERVO.format(""), 1).model, 50)[1]
    assert late / prompt == pytest.approx(1 - total / 0.1)


@pytest.mark.parametrize("layout", [x for x in LAYOUTS if x.startswith(("ab", "att", "namesakes inc", "tex", "loose"))])
def test_the_written_folder_has_all_that_the_model_needs(layout, tmp_path):
    simulator = read_mjcf(write_model(tmp_path / "project/model", *LAYOUTS[layout]))
    simulator = simulator.overriding({name: 0.9 * simulator.value(name) for name in ("body_mass", "body_inertia")})
    shutil.rmtree(tmp_path / "project")
    (tmp_path / "out").mkdir()
    write_mjcf(simulator, tmp_path / "out/robot.xml")
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    mujoco.mj_clearCache(mujoco.mj_getCache())
    model = mujoco.MjModel.from_xml_path(str(moved / "robot.xml"))
    for field in ("body_mass", "mesh_vert", "tex_data", "hfield_data", "skin_vert", "flex_vert"):
        np.testing.assert_allclose(getattr(model, field), getattr(simulator.model, field), atol=1e-6)
    assert tempfile.gettempdir() not in (moved / "robot.xml").read_text() or "absolute" in layout
