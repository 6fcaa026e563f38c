"""The entry point: dispatch, and exit codes."""

import sys
from collections.abc import Sequence

import tyro
from tyro.extras import SubcommandApp

from safeshift.cli import commands, meta_commands
from safeshift.core.errors import InputError

BAD_INPUT, NO_SAFE_CONTROLLER, INTERRUPTED = 2, 3, 130


def _app() -> SubcommandApp:
    data = SubcommandApp()
    data.command(name="make")(commands.data_make)
    data.command(name="family")(meta_commands.data_family)
    data.command(name="info")(commands.data_info)
    data.command(name="behaviours")(commands.data_behaviours)
    meta = SubcommandApp()
    meta.command(name="train")(meta_commands.train)
    meta.command(name="adapt")(meta_commands.adapt)
    app = SubcommandApp()
    app.command(commands.demo)
    app.command(name="list")(commands.list_built_ins)
    app.command(commands.train)
    app.command(commands.evaluate)
    app.command(meta, name="meta", help="Train on logs of several safety rules, and adapt to an unknown one.")
    app.command(data, name="data", help="Make and inspect logs.")
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        _app().cli(
            prog="safeshift",
            description="Safe reinforcement learning when the world is not what the controller trained on.",
            args=arguments,
            config=(tyro.conf.FlagCreatePairsOff,),
        )
    except (InputError, OSError) as error:
        print(f"safeshift: error: {error}", file=sys.stderr)
        return BAD_INPUT
    except commands.NoSafeControllerError as error:
        print(f"safeshift: no safe controller was found: {error}", file=sys.stderr)
        return NO_SAFE_CONTROLLER
    except KeyboardInterrupt:
        print("safeshift: interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0
