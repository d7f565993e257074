"""The `waitpoint` command. A subcommand's module is imported only when it is run."""

import ast
import pkgutil
from importlib import import_module
from importlib.resources import files
from typing import Any

import click

from waitpoint_cli import commands

# By the HTTP status of a WaitpointError. click itself exits with 2 on a wrong option.
_EXIT_CODES = {404: 3, 403: 4, 409: 4, 503: 5}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(commands.__path__))
        return sorted(name for name in names if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, _summary(name)) for name in self.list_commands(ctx)])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception as error:
            raise _explained(error) from error


def _summary(name: str) -> str:
    source = files(commands).joinpath(f"{name}.py").read_text("utf-8")
    return (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]


def _explained(error: Exception) -> click.ClickException:
    """A message and an exit code for what the user can mend. Anything else keeps its traceback."""
    from botocore.exceptions import BotoCoreError, ClientError

    from waitpoint.errors import InvalidInput, WaitpointError
    from waitpoint_cli.output import clean

    if isinstance(error, WaitpointError):
        message = str(error)
        code = 2 if isinstance(error, InvalidInput) else _EXIT_CODES.get(error.status, 1)
    elif isinstance(error, BotoCoreError | ClientError):
        message, code = f"{error} Check your AWS credentials, Region and permissions.", 1
    else:
        raise error
    failure = click.ClickException(clean(message, lines=True))
    failure.exit_code = code  # type: ignore[misc]
    return failure


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="waitpoint")
def main() -> None:
    """Stop code on AWS Lambda, ask a person, and carry on.

    Commands reach the `waitpoint dev` that runs in this project, or the stack named by --stack.
    """
