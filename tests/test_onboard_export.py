"""The export of a controller with sensors, commands and memory."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from pointer import MARKED, copy_of_run

import safeshift
from safeshift.control.controller import OnboardController
from safeshift.control.features import Features
from safeshift.control.kinematics import Chain
from safeshift.control.observation import Onboard
from safeshift.core.errors import InputError
from safeshift.core.protocols import ActionRange
from safeshift.core.views import View
from safeshift.methods.controllers import PolicyController
from safeshift.nets.mlp import MLP
from safeshift.nets.policy import SquashedGaussian
from safeshift.nets.scaling import Scaler
from safeshift.runs import export
from safeshift.runs.directory import Run
from safeshift.runs.onnx_graph import model_of

STORED = Path(__file__).parent / "stored"


def with_every_feature(activation, command="goal"):
    """An angle that wraps, a heading, a vector in the world's frame, chains, errors and a servo that moves by steps."""
    rng, limits = np.random.default_rng(0), ActionRange(np.array([-3.0, -1.0]), np.array([2.0, 4.0]))
    features = Features.of(11, View(angles=(0,), quaternions=(4,)), headings=(4,), vectors=(8,))
    chain = Chain(rng.normal(size=4), rng.normal(0, 0.4, (2, 3, 4, 4)), (True, False), (0, 1))
    observer = Onboard(
        sensors={"joint_pos": 2, "joint_vel": 2, "orientation": 4, "drift": 3},
        commands={command: 1},
        features=features,
        anchors=np.eye(11, 2),
        first_lead=np.array([0.1, -0.2]),
        chains=(chain, replace(chain, velocities=(2, 3))),
        errors=rng.normal(size=(18, 2)),
        error_scales=np.array([0.5, 2.0]),
        actions=limits,
        critic_reads=(),
        critic_features=features,
    ).acting_by(limits, np.array([True, False]), ActionRange(-np.ones(2), np.ones(2)))
    scaler = Scaler.fit(rng.normal(size=(50, observer.size())))
    policy = SquashedGaussian(MLP.random(rng, (scaler.size, 8, 4), activation))
    return OnboardController(observer, PolicyController(observer.size(), scaler, policy, observer.actions), ())


def follow(session, controller, spread, steps=12):
    """Both are driven as a robot would drive them. Gives the readings, the original's memory and the outputs."""
    rng, memory = np.random.default_rng(1), np.zeros((5, controller.observer.memory_size), "f4")
    controller.reset()
    for _ in range(steps):
        readings = {
            name: rng.uniform(-spread, spread, (5, size)).astype("f4") for name, size in controller.inputs.items()
        }
        action, following, *others = session.run(None, {**readings, "memory": memory})
        np.testing.assert_allclose(action, controller.act(readings), rtol=0, atol=2e-5)
        yield readings, memory, others
        memory = following


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("activation", ["tanh", "relu", "silu"])
def test_every_part_of_an_observation_is_exported(activation, precision):
    controller = with_every_feature(activation)
    model = model_of(controller, None, precision)
    assert len([*follow(onnxruntime.InferenceSession(model.SerializeToString()), controller, 1)]) == 12
    if precision is np.float64:  # what older runtimes lack
        makers = {node.output[0]: node.op_type for node in model.graph.node}
        assert not {"Cos", "Sigmoid"} & {*makers.values()}
        assert "Gemm" not in [makers[node.input[0]] for node in model.graph.node if node.op_type in ("Tanh", "Relu")]


def test_a_signal_cannot_take_the_name_of_an_output():
    with pytest.raises(InputError, match="'novelty'"):
        model_of(with_every_feature("tanh", command="novelty"), None, np.float32)


def test_a_run_exports_its_signals_memory_novelty_and_terms(tmp_path_factory, tmp_path):
    run = Run.open(copy_of_run(tmp_path_factory))
    controller, exported = run.controller, safeshift.export(run, out=tmp_path)
    session, size = onnxruntime.InferenceSession(exported.file), controller.observer.memory_size
    sizes = {"joint_pos": 1, "joint_vel": 1, "aim": 1, "memory": size}
    assert [(x.name, x.type, x.shape) for x in session.get_inputs()] == [
        (name, "tensor(float)", ["batch", size]) for name, size in sizes.items()
    ]
    assert [end.name for end in session.get_outputs()] == ["action", "next_memory", "novelty"]
    for readings, memory, (novelty,) in follow(session, controller, 0.2):
        expected = run.coverage.novelty(controller.observer.observe(readings, memory))
        np.testing.assert_allclose(novelty, expected, rtol=1e-3)

    description = json.loads((tmp_path / "controller.json").read_text())
    assert (description["format_version"], list(description["inputs"])) == (2, list(sizes))
    assert description["sensors"] == {"joint_pos": {"size": 1}, "joint_vel": {"size": 1}}
    assert description["commands"] == {"aim": {"size": 1, "low": [-0.2], "high": [0.2]}}
    assert description["memory"] == {"size": size, "initial": 0}
    assert (description["budgets"], description["reliability"]) == ({"speed": 2, "torque": 3, MARKED: 0}, 0.9)


def test_an_export_that_is_right_only_on_the_first_step_is_refused(tmp_path_factory, tmp_path, monkeypatch):
    def forgetful(*arguments):
        model = model_of(*arguments)
        next(node for node in model.graph.node if node.output == ["next_memory"]).input[0] = "memory"
        return model

    monkeypatch.setattr(export, "model_of", forgetful)
    with pytest.raises(InputError, match="nothing was written"):
        safeshift.export(copy_of_run(tmp_path_factory), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_stateless_export_keeps_the_released_format(tmp_path):
    safeshift.export(STORED / "toy", out=tmp_path)
    now, released = (json.loads((each / "controller.json").read_text()) for each in (tmp_path, STORED / "export"))
    assert [key for key in now if key != "conventions"] == list(released)
    assert all(now[key] == released[key] for key in ("format_version", "inputs", "outputs"))
