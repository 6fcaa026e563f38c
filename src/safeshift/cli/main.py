"""The entry point: dispatch, and exit codes."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext

import tyro
from tyro.extras import SubcommandApp

from safeshift.cli import bench_commands, commands, data_commands, meta_commands, run_commands
from safeshift.cli.arguments import UnsafeError
from safeshift.cli.interrupts import no_lost_interrupt
from safeshift.cli.streams import result_alone
from safeshift.core import process
from safeshift.core.errors import InputError

FAILED_RUNS, BAD_INPUT, NO_SAFE_CONTROLLER, INTERRUPTED = 1, 2, 3, 130


def _app() -> SubcommandApp:
    data = SubcommandApp()
    data.command(name="make")(data_commands.data_make)
    data.command(name="family")(data_commands.data_family)
    data.command(name="info")(data_commands.data_info)
    data.command(name="convert")(data_commands.data_convert)
    data.command(name="behaviours")(data_commands.data_behaviours)
    meta = SubcommandApp()
    meta.command(name="train")(meta_commands.train)
    meta.command(name="adapt")(meta_commands.adapt)
    app = SubcommandApp()
    app.command(commands.demo)
    app.command(name="list")(commands.list_built_ins)
    for command in (commands.init, commands.check, commands.calibrate, commands.train, commands.resume):
        app.command(command)
    for use in (run_commands.evaluate, run_commands.assess, run_commands.export, run_commands.report):
        app.command(use)
    app.command(bench_commands.bench)
    app.command(bench_commands.table)
    app.command(meta, name="meta", help="Train on logs of several safety rules, and adapt to an unknown one.")
    app.command(data, name="data", help="Make, describe and convert logs.")
    return app


@no_lost_interrupt()
def main(arguments: Sequence[str] | None = None) -> int:
    """With no `arguments` it is the program, and takes those of the process."""
    words = sys.argv[1:] if arguments is None else arguments
    if arguments is None:
        process.OURS.set()
    gives_json = "--json" in words and {"-h", "--help"}.isdisjoint(words)
    try:
        with result_alone(until_exit=arguments is None) if gives_json else nullcontext():
            _app().cli(
                prog="safeshift",
                description="Safe reinforcement learning when the world is not what the controller trained on.",
                args=words,
                config=(tyro.conf.FlagCreatePairsOff,),
            )
    except (InputError, OSError) as error:
        print(f"safeshift: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except UnsafeError as error:
        print(f"safeshift: {error}", file=sys.stderr)
        return NO_SAFE_CONTROLLER
    except bench_commands.FailedRunsError as error:
        print(f"safeshift: {error}", file=sys.stderr)
        return FAILED_RUNS
    except KeyboardInterrupt as error:
        print(f"safeshift: {str(error) or 'interrupted'}", file=sys.stderr)
        return INTERRUPTED
    return 0
