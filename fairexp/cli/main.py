"""The `fairexp` command. It imports only what the chosen command needs, so that `--help` is instant."""

import codecs
import io
import os
import signal
import sys
import warnings
from _thread import interrupt_main
from importlib import import_module
from importlib.metadata import version
from threading import Timer
from typing import Any

from fairexp.errors import FairexpError, FairexpWarning, unknown_choice

COMMANDS = (
    "train",
    "figures",
    "compare",
    "runs",
    "splits",
    "schema",
    "audit",
    "predict",
    "export",
    "dashboard",
)
_PLAIN_SIGNS = str.maketrans("\u201c\u201d\u2018\u2019\u2013\u2212", "\"\"''--")
_shown: set[str] = set()

HELP = """\
Train classifiers under fairness constraints, trace the trade-off, and explain it.

  fairexp [OVERRIDES]             train; with none, trace Adult under demographic parity
  fairexp figures [OVERRIDES]     run what is missing of the paper's tables, then draw its figures
  fairexp compare [FOLDERS]       draw and tabulate any runs side by side, over seeds
  fairexp runs [FOLDERS]          list the stored models, with their data, results and warnings
  fairexp splits [OVERRIDES]      write the rows and splits, to score a method of your own on them
  fairexp schema data.path=FILE   show what each column is taken to be, and write that as a file to edit
  fairexp audit [OVERRIDES]       write a fairness report; with none, on German Credit
  fairexp predict run=FOLDER input=FILE output=FILE.csv [lam=0.1]
  fairexp export run=FOLDER output=model.onnx   write the whole decision as one file, to serve without fairexp
  fairexp dashboard [OVERRIDES]   build a W&B workspace

Examples
  fairexp +experiment=compas_eo surrogate=logsig_sum
  fairexp +experiment=adult_dp -m lam=range surrogate=linear,sigmoid seed=0,1,2
  fairexp +experiment=celeba_dp -m lam=range scale=laptop
  fairexp data=table data.path=loans.csv data.target=repaid data.positive=yes data.sensitive=sex tolerance=0.02

Choices
{choices}
  lam=          a number, a list such as [0,0.1], or range for a whole grid
  tolerance=    the largest gap to allow, in place of lam; or ratio=, or floor=. Add confidence=0.95 for a promise

config=team.yaml reads any command's keys from a file.
-m runs every combination of comma-separated values. --cfg job prints every key and its value.
"""


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Threads that spin while they wait make torch several times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # A parent process's W&B service would outlive a killed job, and refuse its run when it is resumed.
    os.environ.pop("WANDB_SERVICE", None)
    show_warnings_briefly()
    print_in_any_locale()
    _shown.clear()
    try:
        stop_on_signals()
        _dispatch(arguments)
    except (FairexpError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        resumes = not set(arguments[:1]) & (set(COMMANDS) - {"train", "figures"})
        print("Stopped." + (" Repeat the command to carry on from here." if resumes else ""), file=sys.stderr)
        sys.exit(130)


def print_in_any_locale() -> None:
    """A terminal that has no curly quotes gets straight ones, and an escape for any other sign that it lacks."""

    def plain(error: Any) -> tuple[str, int]:
        text = error.object[error.start : error.end].translate(_PLAIN_SIGNS)
        return text.encode("ascii", "backslashreplace").decode(), error.end

    codecs.register_error("fairexp", plain)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="fairexp")


def stop_on_signals() -> None:
    """SIGTERM acts as Ctrl-C. Python drops an interrupt that lands in a finaliser, so that one is sent again."""

    def resend(dropped: Any) -> None:
        if dropped.exc_type is KeyboardInterrupt:
            Timer(0.1, interrupt_main, [signal.SIGTERM]).start()
        else:
            sys.__unraisablehook__(dropped)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.unraisablehook = resend


def _dispatch(arguments: list[str]) -> None:
    command = "train"
    if arguments and arguments[0].isidentifier():
        command, *arguments = arguments
        if command not in COMMANDS:
            raise unknown_choice("command", command, COMMANDS)
    if "--version" in arguments:
        print(f"fairexp {version('fairexp')}")
    elif {"-h", "--help"} & set(arguments):
        print(_help(command))
    else:
        from fairexp.cli.settings_file import with_settings_file

        with with_settings_file(command, arguments) as overrides:
            import_module(f"fairexp.cli.{command}").run(overrides)


def _help(command: str) -> str:
    from fairexp.cli.locations import CONF
    from fairexp.cli.outside_configs import choices

    if command != "train":
        return (
            f"fairexp {command} [KEY=VALUE ...]\n\n{(CONF / f'{command}.yaml').read_text(encoding='utf-8')}"
        )
    groups = ["data", "surrogate", "criterion", "solver", "backbone", "scale", "launcher", "logger"]
    lines = [f"  {key + '=':<14}{' '.join(choices(key.lstrip('+')))}" for key in ("+experiment", *groups)]
    return HELP.format(choices="\n".join(lines))


def first_time(warning: str) -> str:
    """The line to print for a warning, or nothing if this command has shown it: a sweep's jobs repeat theirs."""
    is_new = warning not in _shown
    _shown.add(warning)
    return f"Warning: {warning}\n" if is_new else ""


def show_warnings_briefly() -> None:
    """fairexp's own warnings are for users, so they come without a file and a line of source."""
    usual = warnings.formatwarning

    def brief(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> str:
        is_ours = issubclass(category, FairexpWarning)
        return first_time(str(message)) if is_ours else usual(message, category, *where, **more)

    if usual.__name__ != brief.__name__:
        warnings.formatwarning = brief
